// Shares out each GPU's idle time among the stacks that the host was in.
#include "model/stretches.hpp"
#include "present/html/items.hpp"

namespace gpuwhy::html {
namespace {

/// The rest count as time without a sample. They would be far narrower than a pixel.
constexpr size_t kMostStacks = 20'000;

/// The samples of whichever thread feeds the GPU at a time. That changes within a step, as between PyTorch's main
/// thread and autograd's.
class Feeders {
 public:
  explicit Feeders(const Source& source) : host_(source.host) {
    for (const Call& call : source.recording.calls) {
      if (call.kind == CallKind::other) continue;
      std::vector<Turn>& turns = turns_[call.process];
      if (turns.empty() || turns.back().thread != call.thread) turns.push_back({0, call.thread});
      turns.back().last_call = call.start;
    }
  }

  /// Of the thread that makes the process's next call.
  std::span<const Activity> samples(ProcessId process, Nanos time) {
    const std::vector<Turn>& turns = turns_[process];
    if (turns.empty()) return {};
    const auto turn = std::ranges::lower_bound(turns.begin(), turns.end() - 1, time, {}, &Turn::last_call);
    return host_.during({process, turn->thread}, kAllTime);
  }

 private:
  struct Turn {
    Nanos last_call = 0;
    ThreadId thread = 0;
  };

  const Host& host_;
  std::map<ProcessId, std::vector<Turn>> turns_;
};

}  // namespace

std::vector<Flame> flames(const Source& source) {
  if (source.recording.host_samples.empty()) return {};
  Feeders feeders(source);
  Tally<std::tuple<DeviceId, Cause, StackId>> idle;
  for (const DeviceReport& report : source.diagnosis.devices) {
    if (!report.trace) continue;
    for (const IdlePiece& piece : report.trace->idle) {
      Nanos rest = piece.end - piece.start;
      // Most gaps are shorter than the time between two samples, and take the stacks of the nearest.
      const std::span<const Activity> near = feeders.samples(piece.process, piece.start);
      auto sample =
          std::ranges::upper_bound(near, piece.start, {}, [](const Activity& each) { return each.stands_for.end; });
      for (; piece.stack == StackId::none && sample != near.end() && sample->stands_for.start < piece.end; ++sample) {
        const Nanos overlap = sample->stands_for.overlap(when(piece));
        idle.add({report.device, piece.cause, sample->stack}, overlap);
        rest -= overlap;
      }
      if (rest > 0) idle.add({report.device, piece.cause, piece.stack}, rest);
    }
  }

  decltype(idle) kept;
  size_t count = 0;
  for (auto [key, time] : idle.ranked()) {
    if (count++ >= kMostStacks) std::get<StackId>(key) = StackId::none;
    kept.add(key, time);
  }
  std::vector<Flame> all;
  for (const auto& [key, time] : kept)
    all.push_back({std::get<DeviceId>(key), std::get<Cause>(key), std::get<StackId>(key), static_cast<Nanos>(time)});
  return all;
}

}  // namespace gpuwhy::html
