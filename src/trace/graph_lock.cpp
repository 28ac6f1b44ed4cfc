#include "trace/graph_lock.hpp"

#include "trace/system.hpp"

namespace gpuwhy::trace {

void GraphLock::take(Use use, std::chrono::milliseconds patience) {
  const NoCancellation no_cancellation;
  const bool changes = use == Use::change;
  std::unique_lock lock(mutex_);
  const auto is_free = [&] { return changing_ == 0 && (changes ? launching_ : waiting_to_change_) == 0; };
  waiting_to_change_ += changes ? 1 : 0;
  // Patience runs out only where no call at all has ended in that time.
  for (uint64_t seen = turns_; !freed_.wait_for(lock, patience, is_free) && turns_ != seen;) seen = turns_;
  waiting_to_change_ -= changes ? 1 : 0;
  ++(changes ? changing_ : launching_);
}

void GraphLock::give_back(Use use) {
  const std::scoped_lock lock(mutex_);
  --(use == Use::change ? changing_ : launching_);
  ++turns_;
  freed_.notify_all();
}

}  // namespace gpuwhy::trace
