#include "present/finding_text.hpp"

#include <fmt/core.h>

#include "base/units.hpp"

namespace gpuwhy {

void put_finding(Page& page, const std::string& label, const FindingText& finding) {
  const std::string indent(label.size(), ' ');
  std::string headline = finding.headline;
  if (finding.saving) headline += fmt::format(" Fixing it saves about {} of the time.", format_share(*finding.saving));
  page.paragraph(label, headline, Tone::strong, Tone::strong);
  if (!finding.place.empty())
    page.put(indent).put(finding.place, Tone::code).put("   " + finding.source, Tone::faint).end_line();
  page.paragraph(indent, finding.evidence);
  page.paragraph(indent, finding.advice, Tone::good);
}

std::string note_sentence(const FindingText& note) {
  if (!note.saving) return fmt::format("{} {}", note.headline, note.evidence);
  return fmt::format("{} That costs about {}{}.", note.headline, format_share(*note.saving),
                     note.place.empty() ? "" : " (" + note.place + ")");
}

}  // namespace gpuwhy
