#include <fmt/format.h>

#include <functional>
#include <sstream>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"
#include "present/watch_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kShortestHistory = 8;
constexpr size_t kRoomyHistory = 24;
constexpr size_t kMostAlerts = 3;
constexpr size_t kFewestListRows = 3;
constexpr size_t kLowestGraph = 3;
constexpr size_t kTallestGraph = 12;
constexpr double kNearlyFull = 0.9;
constexpr double kGibibyte = 1 << 30;

size_t less(size_t number, size_t taken) { return number - std::min(number, taken); }

/// One line of a graph `rows` high, counted from the bottom, with the newest value on the right.
std::string graph_line(const std::deque<Reading>& history, size_t width, size_t row = 0, size_t rows = 1) {
  constexpr const char* kLevels[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line(less(width, history.size()), ' ');
  for (size_t i = less(history.size(), width); i < history.size(); ++i) {
    // Zero is the lowest bar, so that a gap means unknown.
    const double eighths = history[i] ? std::max(std::round(*history[i] * 8 * static_cast<double>(rows)), 1.0) : 0;
    line += kLevels[static_cast<size_t>(std::clamp(eighths - (8 * static_cast<double>(row)), 0.0, 8.0))];
  }
  return line;
}

/// "12G" for 12 GB/s.
std::string short_rate(Reading bytes_per_s) {
  if (!bytes_per_s) return "n/a";
  if (*bytes_per_s < 999.5e6) return *bytes_per_s < 0.5e6 ? "0" : fmt::format("{:.0f}M", *bytes_per_s / 1e6);
  return fmt::format("{:.{}f}G", *bytes_per_s / 1e9, *bytes_per_s < 9.95e9 ? 1 : 0);
}

struct Cell {
  std::string text;
  Tone tone = Tone::plain;
};

struct Column {
  std::string heading;
  size_t width;  ///< Fixed, so that nothing moves as figures change.
  int rank;      ///< A narrow screen drops those of the highest rank.
  std::function<Cell(const LiveGpu&)> cell;
};

Cell memory_cell(const LiveGpu& gpu) {
  const double used = *gpu.now.memory_used_bytes / kGibibyte;
  const double total = *gpu.device.memory_bytes / kGibibyte;
  if (!gpu.now.memory_used_bytes) return {"n/a"};
  return {fmt::format("{:.{}f}/{}", used, used < 99.95 ? 1 : 0, figure(total, "G")),
          used >= total * kNearlyFull ? Tone::bad : Tone::plain};
}

Cell power_cell(const LiveGpu& gpu) {
  const Sample& now = gpu.now;
  return {now.power_w && now.power_limit_w ? figure(now.power_w, "/") + figure(now.power_limit_w, "W")
                                           : figure(now.power_w, "W")};
}

Cell clock_cell(const LiveGpu& gpu) {
  if (gpu.lost) return {"lost", Tone::bad};
  const std::vector<std::string> reasons = gpu.throttle_reasons();
  if (!reasons.empty()) return {std::string(clock_reason_words(reasons.front())), Tone::bad};
  return {gpu.now.clock_reasons ? "-" : "n/a", Tone::faint};
}

std::vector<Column> gpu_columns(const LiveMachine& machine, bool wide) {
  const auto plain = [](Reading Sample::* column, const char* unit) {
    return [=](const LiveGpu& gpu) { return Cell{figure(gpu.now.*column, unit)}; };
  };
  const auto traffic = [wide](const std::string& link, int rank, Reading Sample::* in, Reading Sample::* out) {
    const auto cell = [=](const LiveGpu& gpu) {
      const Sample& now = gpu.now;
      return Cell{wide ? short_rate(now.*in) + pad_left(short_rate(now.*out), 5)
                       : short_rate(*(now.*in) + *(now.*out))};
    };
    const std::string heading = wide ? link + " IN/OUT" : link;
    return Column{heading, heading.size(), rank, cell};
  };
  std::vector<Column> columns{
      {"UTIL", 4, 0, [](const LiveGpu& gpu) { return Cell{figure(gpu.now.utilization_pct, "%"), Tone::strong}; }},
      {"SM", 4, 2, plain(&Sample::sm_active_pct, "%")},
      {"TENS", 4, 3, plain(&Sample::tensor_active_pct, "%")},
      {"DRAM", 4, 9, plain(&Sample::dram_active_pct, "%")},
      {"MEMORY", 9, 0, memory_cell},
      {"POWER", 9, 4, power_cell},
      {"TEMP", 4, 6, plain(&Sample::temperature_c, "C")},
      {"MHZ", 4, 8, plain(&Sample::sm_clock_mhz, "")},
      traffic("PCIE", 5, &Sample::pcie_rx_bytes_per_s, &Sample::pcie_tx_bytes_per_s)};
  if (std::ranges::any_of(machine.gpus, [](const LiveGpu& gpu) { return gpu.nvlinks.active() > 0; }))
    columns.push_back(traffic("NVLINK", 5, &Sample::nvlink_rx_bytes_per_s, &Sample::nvlink_tx_bytes_per_s));
  columns.push_back({"THROTTLE", 11, 1, clock_cell});
  return columns;
}

std::string gpu_models(const LiveMachine& machine) {
  std::map<std::string, size_t> counts;
  for (const LiveGpu& gpu : machine.gpus) counts[gpu.name] += gpu.name.empty() ? 0 : 1;
  std::vector<std::string> models;
  for (const auto& [name, count] : counts) {
    if (count > 0) models.push_back(count > 1 ? fmt::format("{} × {}", count, name) : name);
  }
  return fmt::to_string(fmt::join(models, ", "));
}

std::vector<std::string> details(const LiveGpu& gpu) {
  const Sample& now = gpu.now;
  const Device& device = gpu.device;
  std::string clock =
      fmt::format("Clock {} of {}", figure(now.sm_clock_mhz, ""), figure(device.max_sm_clock_mhz, " MHz"));
  if (const std::string words = throttle_words(gpu); !words.empty()) clock += ", held by " + words;
  clock += fmt::format(". Occupancy {}, DRAM {}.", figure(now.occupancy_pct, "%"), figure(now.dram_active_pct, "%"));
  std::string link =
      device.shares_memory
          ? "Its memory is the host's"
          : fmt::format("PCIe gen {} x{}, in {}, out {}", figure(now.pcie_generation, ""), figure(now.pcie_width, ""),
                        rate_figure(now.pcie_rx_bytes_per_s), rate_figure(now.pcie_tx_bytes_per_s));
  if (device.numa_node) link += fmt::format(". NUMA node {:.0f}", *device.numa_node);
  return {clock, link + "."};
}

Table link_table(const LiveGpu& gpu) {
  Table table{{"LINK", "STATE", "GEN", "IN", "OUT", "CAPACITY", "ERRORS", "TO"}};
  for (const auto& [number, link] : gpu.nvlinks.links()) {
    const NvLinkReport& total = link.total;
    const auto peer = gpu.nvlink_peers.find(number);
    table.push_back({std::to_string(number),
                     !total.active   ? "n/a"
                     : *total.active ? "up"
                                     : "down",
                     total.link.generation ? fmt::format("{:.1f}", *total.link.generation) : "n/a",
                     rate_figure(link.rx_bytes_per_s), rate_figure(link.tx_bytes_per_s),
                     rate_figure(total.link.max_bytes_per_s), figure(total.errors, ""),
                     peer != gpu.nvlink_peers.end() ? peer->second : "n/a"});
  }
  return table;
}

class View {
 public:
  View(const LiveMachine& machine, WatchChoices& choices, const WatchScreen& screen)
      : machine_(machine),
        choices_(choices),
        screen_(screen),
        page_(screen.style),
        processes_(chosen_processes(machine, choices)) {}

  std::string draw();

 private:
  /// The lines that are left above the keys.
  size_t room() const { return less(screen_.height, page_.lines() + 1); }
  const LiveGpu& chosen_gpu() const { return machine_.gpus[choices_.gpu]; }

  void put_title();
  void put_gpus();
  void put_alerts();
  void put_graphs(size_t lines);
  void put_processes(size_t lines);
  void put_links();
  void put_verdict();
  void put_keys();

  /// The first of `count` rows that is shown in `lines`, and how many are.
  std::pair<size_t, size_t> scroll(size_t count, size_t lines, bool has_cursor);

  const LiveMachine& machine_;
  WatchChoices& choices_;
  const WatchScreen& screen_;
  Page page_;
  std::vector<const LiveProcess*> processes_;
  std::string position_;  ///< "1-8 of 20", where a list does not fit.
};

void View::put_title() {
  const size_t width = less(page_.width(), screen_.clock.size() + 9);
  const std::string what = fmt::format("{}  {}  driver {}", machine_.host, gpu_models(machine_), machine_.driver);
  page_.put("gpuwhy  ", Tone::strong)
      .put(pad_right(shorten(what, std::max<size_t>(width, 1)), width + 1))
      .put(screen_.clock, Tone::faint)
      .end_line();
}

void View::put_gpus() {
  constexpr size_t kWide = 116;
  const size_t gap = page_.width() >= kWide ? 2 : 1;
  std::vector<Column> columns = gpu_columns(machine_, page_.width() >= kWide);
  const auto history = [&] {
    size_t taken = 5;
    for (const Column& column : columns) taken += column.width + gap;
    return less(page_.width(), taken);
  };
  constexpr int kLuxury = 8;
  for (auto last = columns.begin(); (last = std::ranges::max_element(columns, {}, &Column::rank))->rank > 0;) {
    if (history() >= (last->rank >= kLuxury ? kRoomyHistory : kShortestHistory)) break;
    columns.erase(last);
  }

  std::string heading = " GPU " + pad_right(history() >= kShortestHistory ? "HISTORY" : "", history());
  for (const Column& column : columns) heading += pad_left(column.heading, column.width + gap);
  page_.put(heading, Tone::faint).end_line();
  const size_t count = machine_.gpus.size();
  const size_t rows = std::clamp<size_t>(less(room(), kFewestListRows + 3), 1, count);
  const size_t first = less(choices_.gpu + 1, rows);
  for (size_t i = first; i < first + rows; ++i) {
    const LiveGpu& gpu = machine_.gpus[i];
    page_.put(i == choices_.gpu && count > 1 ? ">" : " ", Tone::code).put(pad_left(gpu.number, 3) + " ", Tone::strong);
    page_.put(graph_line(gpu.busy_history, history()), Tone::good);
    for (const Column& column : columns) {
      const Cell cell = column.cell(gpu);
      page_.put(pad_left(shorten(cell.text, column.width + gap - 1), column.width + gap), cell.tone);
    }
    page_.end_line();
  }
  if (rows < count) page_.put(fmt::format("     {} more; ←→ reaches them", count - rows), Tone::faint).end_line();
}

void View::put_alerts() {
  std::vector<std::string> alerts = screen_.alerts;
  for (const LiveGpu& gpu : machine_.gpus) {
    if (!gpu.last_fault.empty()) alerts.push_back(fmt::format("GPU {}: {}.", gpu.number, gpu.last_fault));
  }
  alerts.insert(alerts.end(), machine_.notices.begin(), machine_.notices.end());
  for (size_t i = 0; i < std::min(alerts.size(), kMostAlerts) && room() > kFewestListRows + 2; ++i)
    page_.paragraph("", alerts[i], Tone::bad);
}

void View::put_graphs(size_t lines) {
  const LiveGpu& gpu = chosen_gpu();
  const std::vector<std::string> sentences = details(gpu);
  const size_t rows = std::min(less(lines, sentences.size() + 2), kTallestGraph);
  const size_t width = less(page_.width(), 4) / 2;
  if (rows < kLowestGraph) return;
  page_.end_line();
  const std::string busy = fmt::format(" GPU {} busy, last {}", gpu.number,
                                       format_time(static_cast<double>(screen_.interval) * static_cast<double>(width)));
  page_.put(pad_right(busy, width + 2), Tone::strong)
      .put(fmt::format(" memory {}, peak {}", bytes_figure(gpu.now.memory_used_bytes),
                       bytes_figure(gpu.peak_memory_bytes)),
           Tone::strong)
      .end_line();
  for (size_t row = rows; row-- > 0;) {
    page_.put("│", Tone::faint).put(graph_line(gpu.busy_history, width, row, rows), Tone::good);
    page_.put(" │", Tone::faint).put(graph_line(gpu.memory_history, width, row, rows), Tone::code).end_line();
  }
  for (const std::string& sentence : sentences) page_.put(" " + sentence).end_line();
}

std::pair<size_t, size_t> View::scroll(size_t count, size_t lines, bool has_cursor) {
  const size_t shown = std::min(count, lines);
  choices_.row = std::min(choices_.row, has_cursor ? less(count, 1) : count - shown);
  const size_t first = has_cursor ? std::min(less(choices_.row + 1, shown), count - shown) : choices_.row;
  if (shown < count) position_ = fmt::format("{}-{} of {}", first + 1, first + shown, count);
  return {first, shown};
}

void View::put_verdict() {
  std::vector<std::string> lines;
  std::istringstream text(screen_.verdict.value_or(""));
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  const auto [first, shown] = scroll(lines.size(), room(), false);
  for (size_t i = first; i < first + shown; ++i) page_.put(lines[i]).end_line();
  while (room() > 0) page_.end_line();
  page_.put("c", Tone::strong).put(" close  ", Tone::faint).put("q", Tone::strong).put(" quit  ", Tone::faint);
  if (!position_.empty()) page_.put("↑↓ ", Tone::strong).put(position_, Tone::faint);
  page_.end_line();
}

void View::put_processes(size_t lines) {
  constexpr std::string_view kRow = "{}{:>3} {:>7} {} {:>4} {:>9} {:>9}  {}";
  constexpr size_t kUserWidth = 9;
  page_
      .put(fmt::format(kRow, " ", "GPU", "PID", pad_right("USER", kUserWidth), "UTIL", "MEMORY", "PEAK", "COMMAND"),
           Tone::faint)
      .end_line();
  if (processes_.empty())
    page_
        .put(choices_.user.empty() ? "     No process is listed."
                                   : "     No process of " + choices_.user + " is listed.",
             Tone::faint)
        .end_line();
  const auto [first, shown] = scroll(processes_.size(), less(lines, 1), true);
  for (size_t i = first; i < first + shown; ++i) {
    const LiveProcess& process = *processes_[i];
    const bool named = process.id != ProcessId::none;
    if (i == choices_.row && named && !process.ended) choices_.chosen_pid = process.pid;
    // The program's folder would fill the line.
    const size_t slash = process.command.substr(0, process.command.find(' ')).rfind('/');
    page_
        .put(fmt::format(kRow, i == choices_.row ? ">" : " ", machine_.gpus[process.gpu].number, process.pid,
                         pad_right(shorten(named ? process.user : "n/a", kUserWidth), kUserWidth),
                         process.ended ? "" : figure(process.utilization_pct, "%"),
                         process.ended ? "ended" : bytes_figure(process.memory_bytes), bytes_figure(process.peak_bytes),
                         named ? process.command.substr(slash + 1) : kUnmatchedProcess),
             process.ended ? Tone::faint : Tone::plain)
        .end_line();
  }
}

void View::put_links() {
  const LiveGpu& gpu = chosen_gpu();
  const std::string answer = words_for(gpu.nvlinks.answer(gpu.device));
  page_.paragraph("", fmt::format("GPU {}: {} {}", gpu.number, details(gpu).back(),
                                  answer.empty() ? "The driver says nothing of NVLink." : answer));
  Table table = link_table(gpu);
  const auto [first, shown] = scroll(table.size() - 1, less(room(), 1), false);
  table.erase(table.begin() + 1, table.begin() + 1 + static_cast<ptrdiff_t>(first));
  table.resize(shown + 1);
  if (shown > 0) page_.table(table);
}

void View::put_keys() {
  const auto key = [&](std::string_view name, const std::string& meaning) {
    page_.put(name, Tone::strong).put(" " + meaning + "  ", Tone::faint);
  };
  key("q", "quit");
  if (choices_.chosen_pid != 0) key("c", "capture");
  key("s", fmt::format("sort: {}", kProcessOrders[static_cast<size_t>(choices_.order)]));
  key("u", "user: " + (choices_.user.empty() ? "all" : choices_.user));
  key("l", choices_.links ? "processes" : "links");
  if (machine_.gpus.size() > 1) key("←→", "GPU");
  if (!position_.empty()) key("↑↓", position_);
  const std::string_view label = "Peaks are sampled.";
  constexpr size_t kKeysWidth = 69;
  if (!choices_.links && page_.width() >= kKeysWidth + label.size() + position_.size() &&
      !std::ranges::all_of(processes_, &LiveProcess::peak_is_exact))
    page_.put(label, Tone::faint);
  page_.end_line();
}

std::string View::draw() {
  choices_.gpu = std::min(choices_.gpu, machine_.gpus.size() - 1);
  choices_.chosen_pid = 0;
  put_title();
  if (screen_.verdict) {
    put_verdict();
    return page_.text();
  }
  put_gpus();
  put_alerts();
  if (choices_.links) {
    page_.end_line();
    put_links();
  } else {
    const size_t idle = screen_.idle_lines.empty() ? 0 : screen_.idle_lines.size() + 1;
    // The graphs give way to processes, down to a third of the room.
    const size_t wanted = std::max(processes_.size(), kFewestListRows) + 2 + idle;
    put_graphs(std::max(less(room(), wanted), room() / 3));
    page_.end_line();
    const bool with_idle = idle > 0 && room() > idle + std::min(processes_.size(), kFewestListRows);
    put_processes(room() - (with_idle ? idle : 0));
    if (with_idle) page_.end_line();
    if (with_idle) page_.table(screen_.idle_lines);
  }
  while (room() > 0) page_.end_line();
  put_keys();
  return page_.text();
}

}  // namespace

std::string watch_screen(const LiveMachine& machine, WatchChoices& choices, const WatchScreen& screen) {
  return View(machine, choices, screen).draw();
}

}  // namespace gpuwhy
