// The CSV of `nvidia-smi --query-gpu`, and `nvidia-smi dmon`, also after an editor or a spreadsheet has saved them.
#include <fmt/core.h>

#include <deque>

#include "base/text.hpp"
#include "base/units.hpp"
#include "import/importers.hpp"
#include "import/log_lines.hpp"
#include "import/smi_log.hpp"
#include "model/limits.hpp"

namespace gpuwhy {
namespace {

using logs::Cells;
using smi::Column;
using smi::ColumnRole;

/// In the order of trial. The comma comes late, since the others go with decimal commas.
constexpr std::string_view kSeparators = ";\t,| ";

/// A file with this many more bad rows than good ones is not what its header says.
constexpr size_t kMostBadRows = 10'000;

/// Titles and comments may come before the header.
constexpr size_t kLinesToLookAt = 100;

struct Header {
  std::vector<Column> columns;
  char separator = ',';
};

bool is_number(std::string_view cell) { return !cell.empty() && cell[0] >= '0' && cell[0] <= '9'; }
bool is_blank(std::string_view line) { return line.find_first_not_of(" \t,;|\"") == std::string_view::npos; }

/// A spreadsheet that found no separator keeps each line in one cell, and quotes it.
std::string_view unwrapped(std::string_view line) {
  const std::string_view text = trim(line);
  return text.starts_with('"') && text.find('"', 1) == text.size() - 1 ? text.substr(1, text.size() - 2) : line;
}

std::optional<Header> parse_header(std::string_view line) {
  line = unwrapped(line);
  if (trim(line).starts_with('#')) line.remove_prefix(line.find('#') + 1);
  std::optional<Header> best;
  ptrdiff_t most = 0;
  for (const char separator : kSeparators) {
    const Cells cells = logs::cells_of(line, separator);
    if (std::ranges::any_of(cells, is_number) || contains(line, "--")) continue;
    std::vector<Column> columns = smi::columns_named(cells);
    const ptrdiff_t known = std::ssize(columns) - std::ranges::count(columns, ColumnRole::ignored, &Column::role);
    const auto measures = [](const Column& column) { return column.role() >= ColumnRole::number; };
    // Words such as "name" and "time" head many a table that is not nvidia-smi's.
    const bool telling = std::ranges::any_of(columns, measures) ||
                         (known > 0 && contains_any(line, {"driver_version", "pstate", "fan.speed", "pci.bus_id"}));
    // With only one known column, a separator that the line lacks finds it too.
    const bool finer = best && known == most && separator != ' ' && columns.size() > best->columns.size();
    if (!telling || (known <= most && !finer)) continue;
    most = known;
    best = {std::move(columns), separator};
  }
  return best;
}

/// Whether the line could be a row of a log that has no header.
bool is_bare_row(std::string_view line) {
  const std::vector<std::string_view> cells = split(unwrapped(line), ",;\t");
  const auto is_value = [](std::string_view cell) {
    return is_number(trim(cell)) || starts_with_any(trim(cell), {"[N", "GPU-", "NVIDIA", "Tesla", "\""});
  };
  return !cells.empty() && std::ranges::count_if(cells, is_value) * 2 > std::ssize(cells);
}

void refuse_other_logs(const Header& header) {
  const auto has = [&](std::string_view label) {
    return std::ranges::any_of(header.columns, [&](const Column& column) { return lower_case(column.label) == label; });
  };
  if (has("pid") && has("type"))
    throw Error("it is from `nvidia-smi pmon`, which lists processes: log `nvidia-smi dmon`");
}

class RowReader {
 public:
  explicit RowReader(Source& source) : source_(source), header_{smi::columns_named(source.options.columns)} {}

  std::unique_ptr<EventSource> read();

 private:
  void read_line(std::string_view line, bool unfinished);
  Cells cells_of(std::string_view line);
  bool is_cut(const Cells& cells) const;
  void skip(size_t number, const Error& why);

  Source& source_;
  Header header_;
  std::string header_line_;
  char fitting_separator_ = ',';
  bool separator_known_ = false;
  smi::Log log_;
  std::deque<std::string> last_cells_;  ///< Of the latest rows.
  size_t skipped_ = 0;
  size_t skipped_rows_ = 0;
  std::string first_fault_;
};

/// The header may have been typed with another separator than the rows have, so the first row that fits settles it.
Cells RowReader::cells_of(std::string_view line) {
  const auto fitted = [&](char separator) {
    Cells cells = logs::cells_of(line, separator);
    while (cells.size() > header_.columns.size() && cells.back().empty()) cells.pop_back();
    // An editor adds separators to the end of the header too.
    while (cells.size() < header_.columns.size() && header_.columns[cells.size()].label.empty()) cells.emplace_back();
    return cells;
  };
  if (separator_known_) return fitted(header_.separator);
  for (const char separator : header_.separator + std::string(kSeparators)) {
    if (separator == ' ' && contains_any(line, {", ", ";"})) continue;
    if (Cells cells = fitted(separator); cells.size() == header_.columns.size()) {
      fitting_separator_ = separator;
      return cells;
    }
  }
  return fitted(header_.separator);
}

/// A last line with no end is whole if an editor saved it. What shows a cut is a last cell that has lost the unit
/// which the one above has, or is the start of one of the cells above.
bool RowReader::is_cut(const Cells& cells) const {
  if (last_cells_.empty() || header_.columns.back().role() == ColumnRole::ignored) return false;
  const std::string_view cell = cells.back();
  const auto has_unit = [](std::string_view text) {
    return is_number(text) && !is_number(text.substr(text.size() - 1));
  };
  if (is_number(cell) && has_unit(last_cells_.back()) != has_unit(cell)) return has_unit(last_cells_.back());
  return std::ranges::any_of(last_cells_, [&](std::string_view whole) { return whole.starts_with(cell); }) &&
         std::ranges::all_of(last_cells_, [&](std::string_view whole) { return whole.size() > cell.size(); });
}

void RowReader::read_line(std::string_view line, bool unfinished) {
  const Cells cells = cells_of(unwrapped(line));
  if (cells.size() != header_.columns.size()) {
    throw Error(fmt::format("it has {}, and {} has {}", format_count(cells.size(), "column", "columns"),
                            header_line_.empty() ? "--columns" : "the header", header_.columns.size()));
  }
  if (unfinished && is_cut(cells)) throw Error("it is cut");
  log_.add_row(header_.columns, cells);
  header_.separator = fitting_separator_;
  separator_known_ = true;
  constexpr size_t kRowsAbove = 8;
  last_cells_.push_back(cells.back());
  if (last_cells_.size() > kRowsAbove) last_cells_.pop_front();
}

void RowReader::skip(size_t number, const Error& why) {
  if (skipped_++ == 0) first_fault_ = fmt::format("line {}: {}", number, why.what());
}

std::unique_ptr<EventSource> RowReader::read() {
  for (logs::LineReader lines(source_.input); const auto next = lines.next();) {
    const std::string_view line = *next;
    if (is_blank(line)) continue;
    if (line == header_line_) {
      log_.begin_run();
      continue;
    }
    const bool could_be_row =
        line.find_first_of("0123456789[") != std::string_view::npos && !trim(line).starts_with('#');
    const bool unfinished = lines.unfinished();
    std::optional<Error> fault;
    try {
      if (!header_.columns.empty() && (could_be_row || logs::is_unknown(trim(line))) && !trim(line).starts_with('#')) {
        read_line(line, unfinished);
        continue;
      }
    } catch (const logs::Ambiguity& error) {
      throw Error(fmt::format("line {}: {}", lines.number(), error.what()));
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      fault = error;
    }
    if (auto header = unfinished && log_.size() > 0 ? std::nullopt : parse_header(line)) {
      refuse_other_logs(*header);
      header_ = std::move(*header);
      header_line_ = line;
      separator_known_ = false;
      log_.begin_run();
    } else if (unfinished && log_.size() > 0 && fault) {
      source_.mark_cut();
    } else if (fault && (log_.size() > 0 || is_bare_row(line) || cells_of(line).size() == header_.columns.size())) {
      skip(lines.number(), *fault);
      skipped_rows_ += is_bare_row(line) ? 1 : 0;
      if (skipped_rows_ > log_.size() + kMostBadRows) throw Error(first_fault_);
    }
  }

  if (header_.columns.empty()) {
    throw Error(
        "it has no header. If it is a log of `nvidia-smi --query-gpu`, name its columns: --columns A,B,C, "
        "and --gpus N if none of them is the index");
  }
  // One missing row would give every later one to the wrong GPU.
  const bool shifts = skipped_rows_ > 0 && log_.is_round_robin() && source_.options.gpus.value_or(1) > 1;
  if (skipped_rows_ > log_.size() || shifts) throw Error(first_fault_);
  if (log_.size() == 0) throw Error(skipped_ > 0 ? first_fault_ : "it has no row under its header");
  auto log = log_.finish(source_.options.gpus);
  Recording& recording = log->recording();
  if (skipped_ > 0) {
    recording.add_loss(LossKind::unreadable_lines, static_cast<double>(skipped_));
    recording.add_notice(
        fmt::format("{} left out. The first is {}.", format_count(skipped_, "line is", "lines are"), first_fault_));
  }
  return log;
}

bool is_smi_rows(Source& source) {
  if (source.database() != nullptr) return false;
  if (!source.options.columns.empty()) return true;
  std::vector<std::string> lines = logs::first_lines(source.input);
  std::erase_if(lines, is_blank);
  lines.resize(std::min(lines.size(), kLinesToLookAt));
  return std::ranges::any_of(lines, [](std::string_view line) { return parse_header(line).has_value(); }) ||
         std::ranges::count_if(lines, is_bare_row) == std::ssize(lines);
}

Opened read_smi_rows(Source& source) {
  const std::vector<std::string>& given = source.options.columns;
  const std::vector<Column> columns = smi::columns_named(given);
  if (!given.empty() && std::ranges::count(columns, ColumnRole::ignored, &Column::role) == std::ssize(columns))
    throw Error("--columns names no field of nvidia-smi's that gpuwhy uses, such as utilization.gpu or memory.used");
  return RowReader(source).read();
}

}  // namespace

const Importer kSmiRowsImporter{.kind = "an nvidia-smi log", .recognises = is_smi_rows, .read = read_smi_rows};

}  // namespace gpuwhy
