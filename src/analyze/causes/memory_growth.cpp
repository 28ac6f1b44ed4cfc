// A leak raises the floor: the least that is held in a stretch of time, as between two steps. The steady time is cut
// into equal parts, and the floors of the last parts must rise again and again, above all earlier ones. A buffer that
// has filled stops rising, and a cache that each request drops has been as high before. Parts that are shorter than a
// step show no such run, so ever longer ones are tried.
#include "analyze/causes/detector.hpp"
#include "analyze/causes/growth.hpp"

namespace gpuwhy::causes {
namespace {

/// Growth of less than this is a cache settling.
constexpr double kNotableGrowth = 64 << 20;
constexpr size_t kFewestRises = 3;
constexpr Nanos kLongestJob = 30 * 24 * 3600 * kSecond;

std::vector<double> floors_of(std::span<const MemoryLevel> levels, Interval time, Nanos parts) {
  std::vector<double> floors;
  double held = 0;
  for (; !levels.empty() && levels.front().time <= time.start; levels = levels.subspan(1)) held = levels.front().after;
  for (Nanos part = 1; part <= parts; ++part) {
    double floor = held;
    for (const Nanos end = time.start + (time.length() / parts * part); !levels.empty() && levels.front().time <= end;
         levels = levels.subspan(1)) {
      floor = std::min(floor, levels.front().least);
      held = levels.front().after;
    }
    floors.push_back(floor);
  }
  return floors;
}

class MemoryGrowth final : public Detector {
  std::optional<Finding> conclude(const Accounts& accounts) const override {
    std::optional<Finding> worst;
    for (const ProcessReport& process : accounts.diagnosis.processes) {
      auto finding = process.memory.exhaustion ? std::nullopt : judge(accounts, process);
      if (finding && (!worst || finding->at_stake > worst->at_stake)) worst = std::move(finding);
    }
    return worst;
  }

  // A loop that fills a table ends when that is full, and another follows. Training may leak though a later phase does
  // not. What one request caches has no pile, since each token's replaces the last.
  static std::optional<Finding> judge(const Accounts& accounts, const ProcessReport& process) {
    const MemoryReport& memory = process.memory;
    const bool has_holders = memory.live && !memory.live->contents.holders.empty();
    for (const Phase& phase : accounts.diagnosis.phases) {
      if (phase.kind != PhaseKind::train || phase.time.empty()) continue;
      const Interval time{std::max(memory.steady.start, phase.time.begin()->start),
                          std::min(memory.steady.end, phase.time.intervals().back().end)};
      if (const auto growth = find_growth(memory.levels, time)) return describe(accounts, process, *growth);
    }
    const auto growth = find_growth(memory.levels, memory.steady);
    if (!growth || (has_holders && !is_of_pile(memory, *growth))) return std::nullopt;
    return describe(accounts, process, *growth);
  }

  static bool is_of_pile(const MemoryReport& memory, const Growth& growth) {
    return explains(memory.pile, memory.live ? memory.live->contents : Contents(), growth);
  }

  static Finding describe(const Accounts& accounts, const ProcessReport& process, const Growth& growth) {
    const Recording& recording = accounts.recording;
    const std::optional<LiveMemory>& live = process.memory.live;
    const DeviceId device = live ? live->device : process.peak_device;
    const Reading card = recording.devices[device].memory_bytes;
    const double peak = live ? live->peak_bytes : growth.to;
    const double room = (live ? live->capacity_bytes.value_or(*card) : *card) - peak;
    const Reading left = std::max(room, 0.0) / growth.bytes_per_s() * kSecond;
    const Pile pile = is_of_pile(process.memory, growth) ? process.memory.pile.value_or(Pile{}) : Pile{};
    const std::string_view framework = recording.fact(FactKey::framework, process.process).value_or("");
    const bool may_be_cache = !live && framework_named(framework).allocator != Allocator::direct;
    return {.at_stake = ratio(3600 * kSecond, (3600 * kSecond) + left.value_or(3600 * kSecond)),
            .where = place_of(recording, pile.where),
            .evidence = {Statement("memory-growth")
                             .bytes("from", growth.from)
                             .bytes("to", growth.to)
                             .time("within", growth.time.length())
                             .bytes("each_second", growth.bytes_per_s())
                             .time("left", known_when(*left < kLongestJob, *left))
                             .flag("reserved", may_be_cache)},
            .remedy = Remedy(pile.is_of_graphs ? "drop-graphs" : "let-go").text("framework", framework),
            .note_only = may_be_cache || *left >= kLongestJob,
            .device = device,
            .process = process.process};
  }
};

}  // namespace

std::optional<Growth> find_growth(std::span<const MemoryLevel> levels, Interval time) {
  for (const Nanos parts : {256, 64, 16, 8, 5}) {
    if (time.length() < parts) continue;
    const std::vector<double> floors = floors_of(levels, time, parts);
    // The first rises of a run may be those of its first step, as an optimizer makes its state.
    size_t first = floors.size() - 1;
    while (first > 0 && floors[first - 1] <= floors[first] + (floors.back() / 1000)) --first;
    const double before = *std::max_element(floors.begin(), floors.begin() + static_cast<ptrdiff_t>(first) + 1);
    std::vector<size_t> rises;
    for (size_t i = first + 1; i < floors.size(); ++i) {
      if (floors[i] >
          std::max(rises.empty() ? before : floors[rises.back()], before) + ((floors.back() - before) / 500))
        rises.push_back(i);
    }
    if (rises.size() < kFewestRises + 1) continue;
    const size_t from = rises[rises.size() / 4];
    if (floors.back() - floors[from] < kNotableGrowth) continue;
    size_t longest_pause = 1;
    for (size_t i = (rises.size() / 4) + 1; i < rises.size(); ++i)
      longest_pause = std::max(longest_pause, rises[i] - rises[i - 1]);
    if (floors.size() - 1 - rises.back() > std::max(2 * longest_pause, floors.size() / 32)) return std::nullopt;
    const auto start_of = [&](size_t part) { return time.start + (time.length() / parts * static_cast<Nanos>(part)); };
    return Growth{{start_of(from), start_of(rises.back())}, floors[from], floors.back()};
  }
  return std::nullopt;
}

std::unique_ptr<Detector> memory_growth() { return std::make_unique<MemoryGrowth>(); }

}  // namespace gpuwhy::causes
