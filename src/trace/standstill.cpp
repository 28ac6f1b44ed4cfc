#include "trace/standstill.hpp"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "trace/clock.hpp"
#include "trace/gate.hpp"
#include "trace/queues.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// A hold may last twice what the queue was seen to take, within these bounds. The shortest covers a slow call.
constexpr int64_t kShortestPatience = 50 * kMillisecond;
constexpr int64_t kLongestPatience = 5000 * kMillisecond;

/// The pause after a failed hold, as a multiple of what it cost. It doubles with each failure in a row.
constexpr int64_t kBackOff = 200;
constexpr int kMostDoublings = 6;

}  // namespace

bool Standstill::await(int64_t deadline, const std::function<bool()>& condition) const {
  for (const uint64_t cuts = cuts_; !condition(); usleep(50)) {
    if (now() > deadline || interruptions_ > 0 || cuts != cuts_) return false;
  }
  return true;
}

bool Standstill::hold(int64_t patience, const Action& action, bool caller_is_held) {
  auto& gate = the<Gate>();
  auto& queues = the<Queues>();
  watching_since_ = 0;
  if (queues.is_capturing()) return false;

  gate.close();
  std::unique_ptr<Gate, decltype([](Gate* closed) { closed->open(); })> reopen(&gate);
  const int64_t deadline = now() + patience;
  if (await(deadline, [&] { return !gate.others_inside(); }) && queues.mark() &&
      await(deadline, [&] { return queues.progress() != Queues::Progress::pending; }) &&
      queues.progress() == Queues::Progress::drained && action()) {
    failures_ = 0;
    return true;
  }
  const int64_t held = std::max(reopen.release()->open(), caller_is_held ? patience : 0);
  if (held > 0 && now() > deadline) next_try_ = now() + (held * (kBackOff << std::min(failures_++, kMostDoublings)));
  return false;
}

bool Standstill::approach(const Action& action) {
  auto& queues = the<Queues>();
  if (is_backing_off()) return false;
  const auto has_ended = [&] { return queues.progress() != Queues::Progress::pending; };
  if (watching_since_ == 0) {
    if (!queues.mark()) return false;
    watching_since_ = now();
    await(now() + kMillisecond, has_ended);
  }
  if (!has_ended()) return false;
  const int64_t took = now() - std::exchange(watching_since_, 0);
  return queues.progress() == Queues::Progress::drained &&
         hold(std::clamp(2 * took, kShortestPatience, kLongestPatience), action, false);
}

bool Standstill::is_backing_off() const { return now() < next_try_; }

bool Standstill::seems_out_of_reach() const {
  return failures_ > 1 || (watching_since_ != 0 && now() - watching_since_ > kLongestPatience);
}

}  // namespace gpuwhy::trace
