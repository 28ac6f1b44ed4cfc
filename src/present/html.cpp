#include "present/html.hpp"

#include "base/text.hpp"
#include "present/html/assets.hpp"
#include "present/html/encode.hpp"
#include "present/text.hpp"

namespace gpuwhy {
namespace {

/// A span with exact times takes up to this much of a page. Rounded, it takes about half.
constexpr size_t kExactSpanBytes = 5;

/// Finer than any kernel or call is short, and coarser than most of the noise in their times.
constexpr Nanos kCoarseGrain = 100;

/// A browser needs some 50 bytes for each.
constexpr size_t kMostSpans = 6'000'000;
constexpr size_t kFewestSpans = 2'000;

/// The tags that say what made a page lie within this many bytes.
constexpr size_t kHead = 512;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : valid_utf8(text)) {
    html += c == '<' ? std::string_view("&lt;") : c == '&' ? std::string_view("&amp;") : std::string_view(&c, 1);
  }
  return html;
}

/// In one pass, so that a value cannot bring a gap of its own.
std::string fill(std::string_view form, const std::map<std::string_view, std::string>& values) {
  std::string page;
  for (size_t open = 0; (open = form.find("{{")) != std::string_view::npos;) {
    const std::string_view key = form.substr(open + 2, form.find("}}", open) - open - 2);
    const auto value = values.find(key);
    page += form.substr(0, open);
    page += value != values.end() ? std::string_view(value->second) : "{{";
    form.remove_prefix(open + (value != values.end() ? key.size() + 4 : 2));
  }
  return page += form;
}

/// Exact if that fits; otherwise with rounded times; otherwise with less and less in detail.
std::string data_within(const html::Source& source, const html::View& view, size_t room) {
  const size_t spans = html::count_spans(view);
  if (spans <= room / kExactSpanBytes) {
    if (std::string data = html::encode(source, view, {}); data.size() <= room) return data;
  }
  for (size_t kept = std::min(spans, kMostSpans);;) {
    html::Thinning thinning = kept < spans ? html::thin_to_fit(source, view, kept) : html::Thinning{};
    thinning.grain = kCoarseGrain;
    std::string data = html::encode(source, view, thinning);
    if (data.size() <= room || kept <= kFewestSpans) return data;
    kept = std::max(static_cast<size_t>(0.85 * ratio(room, data.size()) * static_cast<double>(kept)), kFewestSpans);
  }
}

}  // namespace

std::string html_report(const Recording& recording, const Diagnosis& diagnosis, const HtmlOptions& options) {
  constexpr size_t kLongestTitle = 80;
  const html::Source source(recording, diagnosis, options.excerpts);
  html::View view{.tables = html::tables(source), .flames = html::flames(source)};
  html::add_timeline(source, view);

  const std::string& command = recording.text(recording.processes[recording.processes.id_at(0)].command);
  std::map<std::string_view, std::string> values{
      {"title", escaped(command.empty() ? "gpuwhy" : shorten(printable(command), kLongestTitle) + " · gpuwhy")},
      {"source", options.source},
      {"version", GPUWHY_VERSION},
      {"text", escaped(text_report(recording, diagnosis, {}, Detail::all))}};
  const size_t rest = fill(html::page_template(), values).size();
  values["data"] = data_within(source, view, options.most_bytes - std::min(rest, options.most_bytes));
  return fill(html::page_template(), values);
}

bool is_html_report(std::string_view bytes) {
  return contains(bytes.substr(0, kHead), R"(<meta name="generator" content="gpuwhy )");
}

bool is_html_report_of(std::string_view bytes, const std::string& source) {
  return is_html_report(bytes) && contains(bytes.substr(0, kHead), R"(<meta name="source" content=")" + source + '"');
}

}  // namespace gpuwhy
