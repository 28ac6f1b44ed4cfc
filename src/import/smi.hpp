// nvidia-smi's logs, also after an editor or a spreadsheet has saved them.
#pragma once

#include "import/source.hpp"

namespace gpuwhy {

/// The CSV of `--query-gpu`, and `dmon`.
bool is_smi_rows(Source& source);
std::unique_ptr<EventSource> read_smi_rows(Source& source);

/// The default table, once or in a loop.
bool is_smi_table(Source& source);
std::unique_ptr<EventSource> read_smi_table(Source& source);

}  // namespace gpuwhy
