#pragma once

#include <string>
#include <string_view>

namespace gpuwhy {

/// Foreign text as one cell: no control character, and a `'` before what a spreadsheet would run as a formula.
/// It is in quotes where it needs them, or `always_quoted`.
std::string csv_cell(std::string_view text, bool always_quoted = false);

/// For a sentence among the rows of a CSV file, which a spreadsheet splits into cells too: none after its first is a
/// formula, or opens a quote that would swallow the next rows.
std::string csv_remark(std::string_view sentence);

}  // namespace gpuwhy
