// What the reports say of a GPU's links.
#pragma once

#include <string>
#include <vector>

#include "analyze/diagnosis.hpp"
#include "present/text_tables.hpp"

namespace gpuwhy {

std::string rate_figure(Reading bytes_per_s);  ///< "51.2 GB/s", or "n/a"

/// On NVLink, PCIe and NUMA, where there is something to say.
std::string link_sentences(const Recording& recording, const DeviceReport& report);

/// The lines that ran while an untraced GPU idled, peer copies, like copies and NVLinks.
/// Each has a heading and at least one row.
std::vector<Table> link_tables(const Recording& recording, const DeviceReport& report);

Table idle_line_table(const Recording& recording, const std::vector<LineTotal>& lines, size_t most_rows);

}  // namespace gpuwhy
