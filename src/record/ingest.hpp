#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "record/journal.hpp"
#include "record/labels.hpp"
#include "record/schedule.hpp"
#include "record/tensors.hpp"
#include "trace/wire.hpp"

namespace gpuwhy {

/// Turns one tracer's messages into rows of the recording.
class Ingest {
 public:
  Ingest(ProcessId process, bool late) : process_(process), late_(late), tensors_(process) {}

  /// Ignores a message that it does not know, or that is too short. `sites` has the stack of each call site.
  void add(Journal::Entry& entry, wire::Envelope envelope, std::span<const StackId> sites = {});

  /// Accounts for a tracer that went away, whether or not it had finished.
  void close(Journal::Entry& entry, Nanos now);

  /// The threads that made their first call since this was last asked.
  std::vector<ThreadId> take_new_threads() { return std::exchange(new_threads_, {}); }

  /// The last operations of a process that runs XLA's kernels. Null in a window, when more are still to come.
  const std::deque<Operation>* recent_of_xla() const { return tracing_ ? nullptr : &recent_; }

  bool finished() const { return finished_; }
  const Traffic& traffic() const { return traffic_; }

 private:
  struct CallName {
    StringId text;
    CallKind kind;
  };

  void on(Journal::Entry& entry, const wire::Name& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::CallName& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::GraphTiming& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Device& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Context& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Stream& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Operation& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Call& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Module& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Operator& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::OperatorLaunch& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::OperatorRun& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Target& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Allocation& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::TensorMade& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::TensorFreed& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::TensorRole& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::TensorSample& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::MemoryFailure& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Migration& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Delay& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Range& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Status& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Hole& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Loss& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Notice& message, std::string_view tail);
  void on(Journal::Entry& entry, const wire::Fact& message, std::string_view tail);

  template <class... Messages>
  void dispatch(Journal::Entry& entry, wire::Envelope envelope);

  /// CUPTI's ids are 32 bits, and wrap within an hour of fast launching.
  uint64_t widen(uint32_t correlation);
  DeviceId device(uint32_t ordinal) const;
  StackId stack(uint32_t site) const { return site < sites_.size() ? sites_[site] : StackId::none; }
  uint32_t event_number(uint64_t handle);
  void extend_trace(Journal::Entry& entry, Interval seen);
  void lose_trace(Journal::Entry& entry, Nanos until);
  void end_interruption(Journal::Entry& entry, Nanos time);
  void leave_out_backlog(Journal::Entry& entry);

  ProcessId process_;
  bool late_;
  bool finished_ = false;
  bool allocations_lost_ = false;

  std::vector<StringId> names_;
  std::unordered_map<uint32_t, CallName> call_names_;
  std::span<const StackId> sites_;
  std::unordered_map<uint64_t, uint32_t> events_;
  std::unordered_map<uint32_t, wire::GraphTiming> graph_timings_;  ///< The last that was kept of each graph.
  std::map<uint32_t, DeviceId> devices_;
  std::map<uint32_t, DeviceId> contexts_;
  std::set<ThreadId> threads_;
  std::vector<ThreadId> new_threads_;
  uint64_t latest_correlation_ = 0;
  Nanos latest_time_ = 0;

  Traffic traffic_;
  Labeller labeller_;
  TensorKeeper tensors_;
  bool runs_xla_ = false;
  std::deque<Operation> recent_;

  struct StreamUse {
    Nanos first = kForever;
    Nanos busy = 0;
    int absences = 0;       ///< From the windows just before.
    bool was_busy = false;  ///< In an earlier window.
  };
  std::map<StreamId, StreamUse> streams_;  ///< In this window.

  std::optional<Nanos> interrupted_at_;
  bool tracing_ = false;
  bool queue_was_empty_ = false;  ///< When the open interval began.
  Nanos tracing_since_ = 0;
  Nanos closed_at_ = kForever;  ///< Later work may run beside work that was launched untraced.
  TracedId traced_{};  ///< The open interval. None until queued work, which is not traced, is known to have drained.

  std::map<std::pair<ThreadId, StringId>, std::vector<Range>> pushed_;
  std::map<uint64_t, Range> started_;
};

}  // namespace gpuwhy
