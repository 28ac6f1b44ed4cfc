#include "present/finding_text.hpp"

#include <fmt/core.h>

#include "base/units.hpp"
#include "present/catalog/catalog.hpp"

namespace gpuwhy {
namespace {

void put_finding(Page& page, const std::string& label, std::string headline, const Finding& finding) {
  const std::string indent(label.size(), ' ');
  if (finding.saving)
    headline += fmt::format(" Fixing it saves {} {} of the time.", finding.saving_is_bound ? "up to" : "about",
                            format_share(*finding.saving));
  page.paragraph(label, headline, Tone::strong, Tone::strong);
  if (!finding.where.label.empty())
    page.put(indent).put(finding.where.label, Tone::code).put("   " + finding.where.source, Tone::faint).end_line();
  page.paragraph(indent, evidence_of(finding));
  page.paragraph(indent, words_for(finding.remedy), Tone::good);
}

}  // namespace

void put_findings(Page& page, const std::vector<Finding>& findings, Detail detail, const Whose& whose) {
  const size_t listed = std::min(findings.size(), most_listed(detail));
  for (size_t i = 0; i < listed; ++i) {
    put_finding(page, fmt::format("{}. ", i + 1), whose(findings[i]) + headline_of(findings[i]), findings[i]);
    page.skip_line();
  }
  if (listed < findings.size()) page.paragraph("", fmt::format("{} more with --all.", findings.size() - listed));
}

void put_once(Page& page, const std::vector<Finding>& once, Detail detail) {
  constexpr size_t kMostOnScreen = 2;
  for (const Finding& finding :
       std::span(once).first(detail == Detail::all ? once.size() : std::min(once.size(), kMostOnScreen))) {
    const std::string place = finding.where.label.empty() ? "" : " (" + finding.where.label + ")";
    std::string headline = headline_of(finding);
    headline.insert(headline.size() - 1, place);
    page.paragraph("Once: ", fmt::format("{} {} {}", headline, evidence_of(finding), words_for(finding.remedy)));
  }
}

void put_notes(Page& page, const std::vector<Finding>& notes, Detail detail, const Whose& whose) {
  for (const Finding& note : std::span(notes).first(std::min(notes.size(), most_listed(detail)))) {
    const std::string headline = whose(note) + headline_of(note);
    if (detail == Detail::all) {
      put_finding(page, "Note: ", headline, note);
    } else if (note.saving) {
      page.paragraph("Note: ", fmt::format("{} That costs about {}{}.", headline, format_share(*note.saving),
                                           note.where.label.empty() ? "" : " (" + note.where.label + ")"));
    } else {
      page.paragraph("Note: ", headline + " " + evidence_of(note));
    }
  }
}

}  // namespace gpuwhy
