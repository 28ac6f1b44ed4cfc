// A log may not say which GPU a row is of, and its times are those of a wall clock. So rows are kept packed until the
// end, and both are settled from the whole log. Where no column identifies a GPU, the rows are taken as round-robin,
// with a period from repeated headers or from bursts of close timestamps. Then the jumps of the clock, such as daylight
// saving time's, are removed from each GPU's times.
#include "import/smi_log.hpp"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/limits.hpp"
#include "model/plausible.hpp"
#include "model/sample_gaps.hpp"

namespace gpuwhy::smi {
namespace {

/// The most GPUs that a log's rhythm is taken as proof of.
constexpr size_t kMostGuessed = 16;

/// nvidia-smi stamps each GPU's row as it reads it, 1 to 30 ms after the one before, and then sleeps.
constexpr Nanos kSleepFactor = 5;

int32_t whole_number(const Column& column, std::string_view cell) {
  const logs::Quantity number = logs::parse_quantity(cell, logs::Digits::small);
  if (!number.unit.empty() || number.value < 0 || number.value > UINT16_MAX || std::fmod(number.value, 1) != 0)
    throw column.refusal(cell);
  return static_cast<int32_t>(number.value);
}

uint64_t mask_of(const Column& column, std::string_view cell) {
  const std::string text = lower_case(cell);
  if (column.role() == ColumnRole::reasons) {
    const auto mask =
        text.starts_with("0x") ? parse_integer<uint64_t>(text.substr(2), 16) : parse_integer<uint64_t>(text);
    if (!mask) throw column.refusal(cell);
    return std::min<uint64_t>(*mask, UINT32_MAX);  // A larger one is as impossible, and would not fit a reading.
  }
  if (text == "not active" || text == "false") return 0;
  const bool active = text == "active" || text == "true" || logs::parse_quantity(cell, logs::Digits::small).value > 0;
  return active ? column.field->bit : 0;
}

/// The length of the runs, where there are several and all but the last are alike. `starts` marks their first rows.
std::optional<size_t> common_length(const std::vector<bool>& starts, size_t rows) {
  if (starts.size() < rows || rows == 0 || !starts[0]) return std::nullopt;
  size_t length = 1;
  while (length < rows && !starts[length]) ++length;
  if (length > kMostGuessed || rows <= 2 * length) return std::nullopt;
  for (size_t i = 0; i < rows; ++i) {
    if (starts[i] != (i % length == 0)) return std::nullopt;
  }
  return length;
}

/// Marks where each burst of rows begins. Rows with one and the same time may only have lost their seconds.
std::vector<bool> burst_starts(const std::deque<Nanos>& times) {
  Nanos sleep = 0;
  for (size_t i = 1; i < times.size() && i <= kMostGuessed; ++i) sleep = std::max(sleep, times[i] - times[i - 1]);
  std::vector<bool> starts{true};
  bool distinct = false;
  for (size_t i = 1; i < times.size(); ++i) {
    const Nanos pause = times[i] - times[i - 1];
    starts.push_back(std::abs(pause) * kSleepFactor > sleep);
    distinct |= pause > 0 && !starts.back();
  }
  return distinct ? starts : std::vector<bool>{};
}

}  // namespace

void Log::read_cell(const Column& column, std::string_view cell, Sample& sample, Gpu& gpu) {
  const auto text = [&] { return recording().strings.intern(cell); };
  switch (column.role()) {
    case ColumnRole::index: gpu.device.index = whole_number(column, cell); break;
    case ColumnRole::count: count_ = whole_number(column, cell); break;
    case ColumnRole::name: gpu.device.name = text(); break;
    case ColumnRole::uuid: gpu.device.uuid = text(); break;
    case ColumnRole::bus: gpu.device.pci_bus = text(); break;
    case ColumnRole::serial: gpu.serial = text(); break;
    case ColumnRole::host: gpu.device.host = text(); break;
    case ColumnRole::reasons:
    case ColumnRole::reason:
      sample.clock_reasons =
          static_cast<double>(static_cast<uint64_t>(sample.clock_reasons.value_or(0)) | mask_of(column, cell));
      break;
    case ColumnRole::number: {
      const Field& field = *column.field;
      Reading& target = field.reading != nullptr ? sample.*field.reading : gpu.device.*field.property;
      if (const Reading value = read_number(column, cell); !field.is_fallback || !target) target = value;
      break;
    }
    default: break;
  }
}

void Log::drop_impossible(const std::vector<Column>& columns, const logs::Cells& cells, Sample& sample,
                          Device& device) {
  const Sample given = sample;
  forget_impossible(device);
  forget_impossible(sample, device);
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnRole role = columns[i].role();
    const auto reading = role == ColumnRole::reasons  ? &Sample::clock_reasons
                         : role == ColumnRole::number ? columns[i].field->reading
                                                      : nullptr;
    if (reading == nullptr || sample.*reading == given.*reading) continue;
    if (impossible_++ == 0) first_impossible_ = fmt::format("`{}` under {}", cells[i], columns[i].label);
  }
}

void Log::add_row(const std::vector<Column>& columns, const logs::Cells& cells) {
  Sample sample;
  Gpu gpu;
  std::string_view date;
  std::string_view time;
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnRole role = columns[i].role();
    if (role == ColumnRole::date) date = cells[i];
    if (role == ColumnRole::timestamp) time = cells[i];
    if (role == ColumnRole::ignored) continue;
    if (!logs::is_unknown(cells[i])) {
      read_cell(columns[i], cells[i], sample, gpu);
    } else if (role == ColumnRole::index) {
      throw Error("it names no GPU");
    }
  }
  std::string text(time.empty() && contains(date, ":") ? date : time);
  if (!date.empty() && !time.empty()) text = fmt::format("{} {}", date, time);
  std::optional<logs::Stamp> stamp;
  if (!logs::is_unknown(text)) {
    stamp = stamp_reader_.read(text);
    if (!stamp) throw Error(fmt::format("`{}` is not a time that gpuwhy reads, such as 2025/03/14 23:59:58", text));
  }
  drop_impossible(columns, cells, sample, gpu.device);
  gpu_of_row_.push_back(gpus_.find_or_add(gpu));
  latest_row_[gpu.device.index] = size() - 1;
  starts_run_.push_back(false);
  stamps_.add(stamp, text);
  samples_->add(sample);
}

void Log::add_process(int32_t index, uint32_t pid, Reading memory_bytes) {
  const auto row = latest_row_.find(index);
  if (row == latest_row_.end()) return;
  processes_.push_back({.time = static_cast<Nanos>(row->second), .driver_pid = pid, .memory_bytes = memory_bytes});
  forget_impossible(processes_.back(), gpus_.all()[gpu_of_row_[row->second]].device);
}

bool Log::is_round_robin() const { return std::ranges::none_of(gpus_.all(), &Gpu::is_identified); }

/// 0 where the rows say which GPU they are of.
size_t Log::count_round_robin_gpus(std::optional<int> given, const std::deque<Nanos>& times) {
  if (!is_round_robin()) return 0;
  if (given) return static_cast<size_t>(*given);
  auto turns = common_length(starts_run_, size());
  if (!turns) turns = common_length(burst_starts(times), size());
  if (!turns && count_ == size()) turns = count_;
  if (!turns && gpus_.all().size() > 1) return 0;
  if (turns.value_or(1) > 1) {
    recording().add_notice(
        fmt::format("No column tells GPUs apart, and the rows come {0} at a time, so they are taken as {0} GPUs. "
                    "--gpus N overrides that.",
                    *turns));
  } else if (!turns && size() > 1 && count_ != 1) {
    recording().add_notice(
        "No column tells GPUs apart, so all rows are taken as one GPU's. If several take turns, give --gpus N.");
  }
  return turns.value_or(1);
}

void Log::add_devices(size_t turns) {
  turns = std::min(turns, size());
  check_devices(turns);
  std::set<std::pair<StringId, int32_t>> numbers;
  for (size_t i = 0; i < (turns > 0 ? turns : gpus_.all().size()); ++i) {
    Device device = gpus_.all()[turns > 0 ? gpu_of_row_[i] : i].device;
    // nvidia-smi lists GPUs in the order of their indexes.
    if (device.index < 0) device.index = static_cast<int32_t>(i);
    numbers.emplace(device.host, device.index);
    recording().devices.add(device);
  }
  for (size_t i = 0; turns > 0 && i < size(); ++i) gpu_of_row_[i] = static_cast<uint16_t>(i % turns);
  if (numbers.size() < recording().devices.size()) {
    recording().add_notice(
        "Several GPUs have the same index, as in the logs of several machines or jobs. They are kept apart by their "
        "UUID, bus, serial number or name, and listed in the order of the log.");
  }
}

void Log::correct_times(std::deque<Nanos>& times) {
  struct Series {
    std::vector<uint32_t> rows;
    std::vector<size_t> restarts;
    size_t run = 0;
  };
  std::vector<Series> all(recording().devices.size());
  size_t run = 0;
  for (size_t row = 0; row < size(); ++row) {
    run += starts_run_[row] ? 1 : 0;
    Series& series = all[gpu_of_row_[row]];
    if (std::exchange(series.run, run) != run) series.restarts.push_back(series.rows.size());
    series.rows.push_back(static_cast<uint32_t>(row));
  }

  size_t changes = 0;
  IntervalSet gaps;
  for (size_t gpu = 0; gpu < all.size(); ++gpu) {
    const Series series = std::move(all[gpu]);
    std::vector<Nanos> own(series.rows.size());
    for (size_t i = 0; i < own.size(); ++i)
      own[i] = stamps_.timed() ? times[series.rows[i]] : static_cast<Nanos>(i) * kSecond;
    const logs::ClockChanges found = logs::remove_clock_changes(own, series.restarts, stamps_.local());
    if (const Device& device = recording().devices.rows()[gpu]; found.joined && device.uuid == StringId::none) {
      throw logs::Ambiguity(
          fmt::format("its times start again for GPU {}, so it may hold several machines' logs. Give each as a file of "
                      "its own, or log the column uuid too",
                      device.index));
    }
    changes = std::max(changes, found.count);
    for (size_t i = 0; i < own.size(); ++i) times[series.rows[i]] = own[i];
    std::ranges::sort(own);
    if (IntervalSet own_gaps = sample_gaps(own); own_gaps.length() > gaps.length()) gaps = std::move(own_gaps);
  }
  if (changes > 0) {
    recording().add_notice(
        fmt::format("The machine's clock was changed {} during the log. Its times are corrected for that.",
                    changes > 1 ? format_count(changes) + " times" : "once"));
  }
  if (!gaps.empty()) {
    recording().add_notice(fmt::format(
        "The log has {}, of {} in all. Its length, energy and throttle times leave that out.",
        format_count(gaps.intervals().size(), "gap", "gaps"), format_time(static_cast<double>(gaps.length()))));
  }
}

std::unique_ptr<EventSource> Log::finish(std::optional<int> gpus) {
  std::deque<Nanos> times = stamps_.resolve();
  add_devices(count_round_robin_gpus(gpus, times));
  recording().add_fact(FactKey::source, "nvidia-smi");
  recording().add_notice("An nvidia-smi log has no kernels, copies or source lines: `gpuwhy run` records them.");
  correct_times(times);
  const Nanos first = std::ranges::min(times);
  for (Nanos& time : times) time -= first;
  for (ProcessSample& sample : processes_) {
    const auto row = static_cast<size_t>(sample.time);
    sample.time = times[row];
    sample.device = recording().devices.id_at(gpu_of_row_[row]);
  }
  if (!stamps_.timed() && size() > recording().devices.size()) {
    recording().add_fact(FactKey::times, "assumed");
    recording().add_notice("The log has no times, so its length is unknown. Timelines show its rows a second apart.");
  }
  if (impossible_ > 0) {
    recording().add_notice(fmt::format("{} outside what a GPU can give, and so unknown. The first is {}.",
                                       format_count(impossible_, "reading is", "readings are"), first_impossible_));
  }
  samples_->finish(std::move(times), std::move(gpu_of_row_), std::move(processes_));
  return std::move(samples_);
}

}  // namespace gpuwhy::smi
