// nvidia-smi's default table, once or in a loop.
#include "base/text.hpp"
#include "import/importers.hpp"
#include "import/log_lines.hpp"
#include "import/smi_log.hpp"
#include "model/limits.hpp"

namespace gpuwhy {
namespace {

using Pieces = std::vector<std::string_view>;

constexpr std::string_view kTitle = "| nvidia-smi";

/// The two sides of "24W / 300W", from among other words.
std::pair<std::string_view, std::string_view> around_slash(std::string_view cell) {
  const Pieces words = split(cell, " ");
  const auto slash = std::ranges::find(words, "/");
  if (slash == words.end() || slash == words.begin() || slash + 1 == words.end()) return {};
  return {slash[-1], slash[1]};
}

/// A GPU takes two lines that matter, each of three cells:
///   |   0  NVIDIA A40          On  | 00000000:31:00.0 Off |            0 |
///   |  0%   38C    P0   97W / 300W |   1835MiB / 46068MiB | 29%  Default |
class TableReader {
 public:
  void read(std::string_view line);
  bool is_in_a_box() const { return in_box_; }
  smi::Log& log() { return log_; }
  size_t unreadable() const { return unreadable_; }

 private:
  enum class Section : uint8_t { other, gpus, processes };

  void read_gpu(const Pieces& cells);
  void read_process(const Pieces& words);

  const std::vector<smi::Column> columns_ =
      smi::columns_named({"timestamp", "index", "name", "pci.bus_id", "temperature.gpu", "power.draw", "power.limit",
                          "memory.used", "memory.total", "utilization.gpu"});
  smi::Log log_;
  Section section_{};
  logs::StampReader stamps_;
  std::string date_;
  logs::Cells first_line_;
  size_t unreadable_ = 0;
  bool in_box_ = false;
};

void TableReader::read_gpu(const Pieces& cells) {
  const Pieces words = split(cells[0], " ");
  const auto [used, total] = around_slash(cells[1]);
  if (words.size() >= 3 && parse_integer<int>(words[0]) && contains(cells[1], ":")) {
    // The last word is the persistence mode, or the driver model.
    const std::string_view name(words[1].data(), words.back().data());
    first_line_ = {std::string(words[0]), std::string(trim(name)), std::string(split(cells[1], " ").front())};
  } else if (!first_line_.empty() && words.size() >= 2) {
    const auto [power, limit] = around_slash(cells[0]);
    const Pieces last = split(cells[2], " ");
    const Pieces row{date_, first_line_[0], first_line_[1], first_line_[2], words[1],
                     power, limit,          used,           total,          last.empty() ? "" : last[0]};
    log_.add_row(columns_, {row.begin(), row.end()});
    first_line_.clear();
  }
}

/// "0  N/A  N/A  851083  C  python  1826MiB", where old versions lack the two columns of MIG.
void TableReader::read_process(const Pieces& words) {
  const auto is_type = [](std::string_view word) { return word.find_first_not_of("CGMO+") == std::string_view::npos; };
  const auto type = std::ranges::find_if(words, is_type);
  if (type == words.end() || type - words.begin() < 2) return;
  const auto gpu = parse_integer<int32_t>(words[0]);
  const auto pid = parse_integer<uint32_t>(type[-1]);
  constexpr size_t kMemoryColumn = 7;
  if (gpu && pid) {
    log_.add_process(
        *gpu, *pid, words.back().ends_with("iB") ? smi::read_number(columns_[kMemoryColumn], words.back()) : Reading());
  }
}

void TableReader::read(std::string_view line) {
  line = trim(line);
  if (line.empty()) return;
  in_box_ = !line.starts_with('+') || !line.ends_with('+');
  if (!line.starts_with('|')) {
    constexpr size_t kLongestDate = 48;  // A job's own output can lie between the tables.
    if (line.size() <= kLongestDate && contains(line, ":") && stamps_.read(line)) date_ = line;
    return;
  }
  const std::string lower = lower_case(line);
  if (lower.starts_with(kTitle)) section_ = Section::gpus;
  if (lower.starts_with("| mig devices")) section_ = Section::other;
  if (starts_with_any(lower, {"| processes", "| compute processes"})) section_ = Section::processes;
  if (!line.ends_with('|')) return;
  try {
    const Pieces cells = split(line, "|");
    if (section_ == Section::gpus && cells.size() == 3) read_gpu(cells);
    if (section_ == Section::processes && cells.size() == 1) read_process(split(cells[0], " "));
  } catch (const TooLarge&) {
    throw;
  } catch (const Error&) {
    first_line_.clear();
    ++unreadable_;
  }
}

bool is_smi_table(Source& source) {
  return source.database() == nullptr && contains(lower_case(source.input.head()), kTitle);
}

Opened read_smi_table(Source& source) {
  TableReader reader;
  for (logs::LineReader lines(source.input); const auto line = lines.next();) {
    reader.read(*line);
    if (lines.unfinished() && reader.is_in_a_box()) source.mark_cut();
  }
  if (reader.log().size() == 0) throw Error("it has nvidia-smi's table, but no whole row for a GPU");
  auto log = reader.log().finish({});
  if (reader.unreadable() > 0)
    log->recording().add_loss(LossKind::unreadable_lines, static_cast<double>(reader.unreadable()));
  return log;
}

}  // namespace

const Importer kSmiTableImporter{.recognises = is_smi_table, .read = read_smi_table};

}  // namespace gpuwhy
