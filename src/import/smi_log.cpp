#include "import/smi_log.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "base/text.hpp"

namespace gpuwhy::smi {
namespace {

/// The most GPUs that a log's rhythm is taken as proof of.
constexpr size_t kMostGuessed = 16;

/// nvidia-smi stamps each GPU's row as it reads it, 1 to 30 ms after the one before, and then sleeps.
constexpr Nanos kSleepFactor = 5;

int32_t whole_number(const Column& column, std::string_view cell) {
  const logs::Quantity number = logs::parse_quantity(cell, logs::Digits::small);
  if (!number.unit.empty() || number.value < 0 || number.value > UINT16_MAX || std::fmod(number.value, 1) != 0)
    throw Error(fmt::format("`{}` cannot be a value of {}", cell, column.label));
  return static_cast<int32_t>(number.value);
}

uint64_t mask_of(const Column& column, std::string_view cell) {
  const std::string text = lower_case(cell);
  if (column.role() == Role::reasons) {
    const auto mask =
        text.starts_with("0x") ? parse_integer<uint32_t>(text.substr(2), 16) : parse_integer<uint32_t>(text);
    if (!mask) throw Error(fmt::format("`{}` cannot be a value of {}", cell, column.label));
    return *mask;
  }
  if (text == "not active" || text == "false") return 0;
  const bool active = text == "active" || text == "true" || logs::parse_quantity(cell, logs::Digits::small).value > 0;
  return active ? column.field->bit : 0;
}

/// The length of the runs that start at `starts`, where there are several and all but the last are alike.
std::optional<size_t> common_length(const std::vector<size_t>& starts, size_t rows) {
  if (starts.size() < 3 || starts[0] != 0 || starts[1] > kMostGuessed || rows - starts.back() > starts[1])
    return std::nullopt;
  for (size_t i = 1; i < starts.size(); ++i) {
    if (starts[i] - starts[i - 1] != starts[1]) return std::nullopt;
  }
  return starts[1];
}

/// Where each burst of rows begins. Rows with one and the same time may only have lost their seconds.
std::vector<size_t> burst_starts(const std::vector<Nanos>& times) {
  std::vector<Nanos> pauses;
  for (size_t i = 1; i < times.size(); ++i) pauses.push_back(times[i] - times[i - 1]);
  if (pauses.empty()) return {};
  const Nanos sleep =
      *std::max_element(pauses.begin(), pauses.begin() + std::min<ptrdiff_t>(kMostGuessed, std::ssize(pauses)));
  std::vector<size_t> starts{0};
  bool distinct = false;
  for (size_t i = 0; i < pauses.size(); ++i) {
    if (pauses[i] * kSleepFactor > sleep) starts.push_back(i + 1);
    distinct |= pauses[i] > 0 && pauses[i] * kSleepFactor <= sleep;
  }
  return distinct ? starts : std::vector<size_t>{};
}

bool is_identified(const Device& device, StringId serial) {
  return device.index >= 0 || device.uuid != StringId::none || device.pci_bus != StringId::none ||
         serial != StringId::none;
}

}  // namespace

void Log::read_cell(const Column& column, std::string_view cell, Row& row, Gpu& gpu) {
  const auto text = [&] { return recording_.strings.intern(cell); };
  switch (column.role()) {
    case Role::index: gpu.device.index = whole_number(column, cell); break;
    case Role::count: count_ = whole_number(column, cell); break;
    case Role::name: gpu.device.name = text(); break;
    case Role::uuid: gpu.device.uuid = text(); break;
    case Role::bus: gpu.device.pci_bus = text(); break;
    case Role::serial: gpu.serial = text(); break;
    case Role::host: gpu.device.host = text(); break;
    case Role::reasons:
    case Role::reason:
      row.sample.clock_reasons =
          static_cast<double>(static_cast<uint64_t>(row.sample.clock_reasons.value_or(0)) | mask_of(column, cell));
      break;
    case Role::number: {
      const Field& field = *column.field;
      Reading& target = field.reading != nullptr ? row.sample.*field.reading : gpu.device.*field.property;
      if (const Reading value = read_number(column, cell); !field.stands_in || !target) target = value;
      break;
    }
    default: break;
  }
}

void Log::add_row(const std::vector<Column>& columns, const std::vector<std::string_view>& cells) {
  Row row;
  Gpu gpu;
  std::string_view date;
  std::string_view time;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Role role = columns[i].role();
    if (role == Role::date) date = cells[i];
    if (role == Role::timestamp) time = cells[i];
    if (role == Role::ignored) continue;
    if (!logs::is_unknown(cells[i])) {
      read_cell(columns[i], cells[i], row, gpu);
    } else if (role == Role::index) {
      throw Error("it names no GPU");
    }
  }
  if (!date.empty() && !time.empty()) time = joined_stamps_.emplace_back(fmt::format("{} {}", date, time));
  if (time.empty() && contains(date, ":")) time = date;
  if (!logs::is_unknown(time)) {
    row.stamp = logs::parse_stamp(time);
    if (!row.stamp) throw Error(fmt::format("`{}` is not a time", time));
  }
  row.gpu = find_or_add(gpu);
  rows_.push_back(row);
}

/// The best field that a log has tells its GPUs apart, since a lesser one can be the same for all.
uint32_t Log::find_or_add(const Gpu& gpu) {
  const Device& device = gpu.device;
  const auto same = [&](const Gpu& other) {
    if (other.device.host != device.host) return false;
    if (device.index >= 0) return other.device.index == device.index;
    if (!is_identified(device, gpu.serial)) return other.device.name == device.name;
    return other.device.uuid == device.uuid && other.device.pci_bus == device.pci_bus && other.serial == gpu.serial;
  };
  auto found = std::ranges::find_if(gpus_, same);
  if (found == gpus_.end()) found = gpus_.insert(found, gpu);
  return static_cast<uint32_t>(found - gpus_.begin());
}

void Log::add_process(int32_t gpu, uint32_t pid, Reading memory_bytes) {
  if (!rows_.empty())
    processes_.emplace_back(rows_.size() - 1, gpu, ProcessSample{.driver_pid = pid, .memory_bytes = memory_bytes});
}

bool Log::takes_turns() const {
  return std::ranges::none_of(gpus_, [](const Gpu& gpu) { return is_identified(gpu.device, gpu.serial); });
}

/// A row with no time among rows that have one takes that of the row before.
void Log::set_times() {
  const auto first = std::ranges::find_if(rows_, [](const Row& row) { return row.stamp.has_value(); });
  if (first == rows_.end()) return;
  std::vector<logs::Stamp> stamps;
  stamps.reserve(rows_.size());
  for (const Row& row : rows_) stamps.push_back(row.stamp.value_or(stamps.empty() ? *first->stamp : stamps.back()));
  const std::vector<Nanos> times = logs::resolve(stamps);
  for (size_t i = 0; i < rows_.size(); ++i) rows_[i].sample.time = times[i];
  timed_ = std::ranges::any_of(stamps, [](const logs::Stamp& stamp) { return stamp.time != 0; });
}

/// 0 where the rows say which GPU they are of.
size_t Log::count_turns(std::optional<int> given) {
  if (!takes_turns()) return 0;
  if (given) return static_cast<size_t>(*given);
  std::vector<Nanos> times;
  times.reserve(rows_.size());
  for (const Row& row : rows_) times.push_back(row.sample.time);
  auto turns = common_length(run_starts_, rows_.size());
  if (!turns) turns = common_length(burst_starts(times), rows_.size());
  if (!turns && count_ == rows_.size()) turns = count_;
  if (!turns && gpus_.size() > 1) return 0;
  if (turns.value_or(1) > 1) {
    recording_.add_notice(
        fmt::format("No column tells GPUs apart, and the rows come {0} at a time, so they are taken as {0} GPUs. "
                    "--gpus N overrides that.",
                    *turns));
  } else if (!turns && rows_.size() > 1 && count_ != 1) {
    recording_.add_notice(
        "No column tells GPUs apart, so all rows are taken as one GPU's. If several take turns, give --gpus N.");
  }
  return turns.value_or(1);
}

void Log::add_devices(size_t turns) {
  std::map<size_t, std::pair<DeviceId, Nanos>> devices;  // With the time of each one's next sample, if untimed.
  for (size_t i = 0; i < rows_.size(); ++i) {
    Row& row = rows_[i];
    const size_t which = turns > 0 ? i % turns : row.gpu;
    auto& [id, next] = devices[which];
    if (id == DeviceId::none) {
      Device device = gpus_[row.gpu].device;
      // nvidia-smi lists GPUs in the order of their indexes.
      if (device.index < 0) device.index = static_cast<int32_t>(which);
      id = recording_.devices.add(device);
    }
    row.sample.device = id;
    if (!timed_) row.sample.time = std::exchange(next, next + kSecond);
    recording_.samples.push_back(row.sample);
  }
}

Recording Log::finish(std::optional<int> gpus) {
  set_times();
  add_devices(count_turns(gpus));
  for (auto& [row, index, sample] : processes_) {
    sample.time = rows_[row].sample.time;
    for (const DeviceId id : recording_.devices.ids()) {
      if (recording_.devices[id].index == index) sample.device = id;
    }
    if (sample.device != DeviceId::none) recording_.process_samples.push_back(sample);
  }
  recording_.add_fact("source", "nvidia-smi");
  recording_.add_notice("An nvidia-smi log has no kernels, copies or source lines: `gpuwhy run` records them.");
  if (!timed_ && rows_.size() > recording_.devices.size()) {
    recording_.add_fact("times", "assumed");
    recording_.add_notice("The log has no times, so its length is unknown. Timelines show its rows a second apart.");
  }
  return std::move(recording_);
}

}  // namespace gpuwhy::smi
