#include <fmt/core.h>

#include <span>

#include "base/text.hpp"
#include "base/units.hpp"
#include "import/smi.hpp"
#include "import/smi_log.hpp"

namespace gpuwhy {
namespace {

using Cells = std::vector<std::string_view>;
using smi::Column;
using smi::Role;

/// In the order of trial. A comma and a space come first, since that leaves decimal commas alone.
constexpr std::string_view kSeparators[] = {";", "\t", ", ", ",", "|", " "};

/// Titles and comments may come before the header.
constexpr size_t kLinesToLookAt = 100;

struct Header {
  std::vector<Column> columns;
  std::string_view separator;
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
  for (const std::string_view separator : kSeparators) {
    const Cells cells = logs::cells_of(line, separator);
    if (std::ranges::any_of(cells, is_number) || contains(line, "--")) continue;
    std::vector<Column> columns = smi::columns_named(cells);
    const ptrdiff_t known = std::ssize(columns) - std::ranges::count(columns, Role::ignored, &Column::role);
    const auto measures = [](const Column& column) { return column.role() >= Role::number; };
    // Words such as "name" and "time" head many a table that is not nvidia-smi's.
    const bool telling = std::ranges::any_of(columns, measures) ||
                         (known > 0 && contains_any(line, {"driver_version", "pstate", "fan.speed", "pci.bus_id"}));
    // A spreadsheet that adds a column to nvidia-smi's ", " puts only "," before it.
    const bool finer = best && known == most && separator != " " && columns.size() > best->columns.size();
    if (!telling || (known <= most && !finer)) continue;
    most = known;
    best = {std::move(columns), separator};
  }
  return best;
}

/// Whether the line could be a row of a log that has no header.
bool is_bare_row(std::string_view line) {
  const Cells cells = split(unwrapped(line), ",;\t");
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
  explicit RowReader(Source& source) : source_(source), text_(logs::decode(source.input.read_all())) {
    header_.columns = smi::columns_named({source.options.columns.begin(), source.options.columns.end()});
  }

  Recording read();

 private:
  void read_line(std::string_view line, bool unfinished);
  Cells cells_of(std::string_view line);
  bool is_cut(const Cells& cells) const;
  void skip(size_t number, const Error& why);

  Source& source_;
  std::string text_;
  Header header_;
  std::string_view header_line_;
  smi::Log log_;
  std::vector<std::string_view> last_cells_;  ///< Of each row so far.
  size_t skipped_ = 0;
  size_t skipped_rows_ = 0;
  std::string first_fault_;
};

/// With the separator that gives as many cells as there are columns, if any does.
Cells RowReader::cells_of(std::string_view line) {
  const auto fitted = [&](std::string_view separator) {
    Cells cells = logs::cells_of(line, separator);
    while (cells.size() > header_.columns.size() && cells.back().empty()) cells.pop_back();
    while (!cells.empty() && cells.back().ends_with(',')) cells.back().remove_suffix(1);
    // An editor adds separators to the end of the header too.
    while (cells.size() < header_.columns.size() && header_.columns[cells.size()].label.empty()) cells.emplace_back();
    return cells;
  };
  Cells cells = fitted(header_.separator.empty() ? ", " : header_.separator);
  if (cells.size() == header_.columns.size()) return cells;
  for (const std::string_view separator : kSeparators) {
    if (separator == " " && (!header_.separator.empty() || contains_any(line, {", ", ";"}))) continue;
    Cells other = fitted(separator);
    if (other.size() == header_.columns.size()) return other;
    if (other.size() > cells.size() && separator != " ") cells = std::move(other);
  }
  return cells;
}

/// A last line with no end is whole if an editor saved it. What shows a cut is a last cell that has lost the unit
/// which the one above has, or is the start of one of the cells above.
bool RowReader::is_cut(const Cells& cells) const {
  constexpr size_t kRowsAbove = 8;
  if (last_cells_.empty() || header_.columns.back().role() == Role::ignored) return false;
  const std::string_view cell = cells.back();
  const auto has_unit = [](std::string_view text) {
    return is_number(text) && !is_number(text.substr(text.size() - 1));
  };
  if (is_number(cell) && has_unit(last_cells_.back()) != has_unit(cell)) return has_unit(last_cells_.back());
  const auto above = std::span(last_cells_).last(std::min(kRowsAbove, last_cells_.size()));
  return std::ranges::any_of(above, [&](std::string_view whole) { return whole.starts_with(cell); }) &&
         std::ranges::all_of(above, [&](std::string_view whole) { return whole.size() > cell.size(); });
}

void RowReader::read_line(std::string_view line, bool unfinished) {
  const Cells cells = cells_of(unwrapped(line));
  if (cells.size() != header_.columns.size()) {
    throw Error(fmt::format("it has {}, and {} has {}", format_count(cells.size(), "column", "columns"),
                            header_line_.empty() ? "--columns" : "the header", header_.columns.size()));
  }
  if (unfinished && is_cut(cells)) throw Error("it is cut");
  log_.add_row(header_.columns, cells);
  last_cells_.push_back(cells.back());
}

void RowReader::skip(size_t number, const Error& why) {
  if (skipped_++ == 0) first_fault_ = fmt::format("line {}: {}", number, why.what());
}

Recording RowReader::read() {
  const std::vector<std::string_view> lines = logs::lines_of(text_);
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = lines[i];
    if (is_blank(line)) continue;
    if (line == header_line_) {
      log_.begin_run();
      continue;
    }
    const bool could_be_row =
        line.find_first_of("0123456789[") != std::string_view::npos && !trim(line).starts_with('#');
    const bool unfinished = i + 1 == lines.size() && !text_.ends_with('\n');
    std::optional<Error> fault;
    try {
      if (!header_.columns.empty() && (could_be_row || logs::is_unknown(trim(line))) && !trim(line).starts_with('#')) {
        read_line(line, unfinished);
        continue;
      }
    } catch (const logs::Ambiguity& error) {
      throw Error(fmt::format("line {}: {}", i + 1, error.what()));
    } catch (const Error& error) {
      fault = error;
    }
    if (auto header = unfinished && log_.size() > 0 ? std::nullopt : parse_header(line)) {
      refuse_other_logs(*header);
      header_ = std::move(*header);
      header_line_ = line;
      log_.begin_run();
    } else if (unfinished && log_.size() > 0 && fault) {
      source_.mark_cut();
    } else if (fault && (log_.size() > 0 || is_bare_row(line) || cells_of(line).size() == header_.columns.size())) {
      skip(i + 1, *fault);
      skipped_rows_ += is_bare_row(line) ? 1 : 0;
    }
  }

  if (header_.columns.empty()) {
    throw Error(
        "it has no header. If it is a log of `nvidia-smi --query-gpu`, name its columns: --columns A,B,C, "
        "and --gpus N if none of them is the index");
  }
  // One missing row would give every later one to the wrong GPU.
  const bool shifts = skipped_rows_ > 0 && log_.takes_turns() && source_.options.gpus.value_or(1) > 1;
  if (skipped_rows_ > log_.size() || shifts) throw Error(first_fault_);
  if (log_.size() == 0) throw Error("it has no row under its header");
  Recording recording = log_.finish(source_.options.gpus);
  if (skipped_ > 0) {
    recording.add_loss("unreadable_lines", static_cast<double>(skipped_));
    recording.add_notice(
        fmt::format("{} left out. The first is {}.", format_count(skipped_, "line is", "lines are"), first_fault_));
  }
  return recording;
}

}  // namespace

bool is_smi_rows(Source& source) {
  if (source.input.head().empty() || source.database() != nullptr) return false;
  if (!source.options.columns.empty()) return true;
  const std::string head = logs::decode(source.input.head());
  std::vector<std::string_view> lines = logs::lines_of(head);
  std::erase_if(lines, is_blank);
  lines.resize(std::min(lines.size(), kLinesToLookAt));
  return std::ranges::any_of(lines, [](std::string_view line) { return parse_header(line).has_value(); }) ||
         std::ranges::count_if(lines, is_bare_row) == std::ssize(lines);
}

Recording read_smi_rows(Source& source) {
  const std::vector<std::string>& given = source.options.columns;
  const std::vector<Column> columns = smi::columns_named({given.begin(), given.end()});
  if (!given.empty() && std::ranges::count(columns, Role::ignored, &Column::role) == std::ssize(columns))
    throw Error("--columns names no field of nvidia-smi's that gpuwhy uses, such as utilization.gpu or memory.used");
  return RowReader(source).read();
}

}  // namespace gpuwhy
