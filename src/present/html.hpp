#pragma once

#include <string>
#include <string_view>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

struct HtmlOptions {
  /// The timeline is thinned until the page fits; the verdict, tables and readings stay whole. The default is small
  /// enough to attach to a mail or a bug report.
  size_t most_bytes = 14'500'000;
  bool excerpts = false;  ///< The events were put in by `Excerpts`.
  std::string source;     ///< Letters and digits by which `is_html_report_of` knows the page again.
};

/// One whole page, which needs no other file and no network. It also works as the `srcdoc` of an iframe.
std::string html_report(const Recording& recording, const Diagnosis& diagnosis, const HtmlOptions& options = {});

/// Whether a file that begins so is such a page.
bool is_html_report(std::string_view bytes);
bool is_html_report_of(std::string_view bytes, const std::string& source);

}  // namespace gpuwhy
