// What the host's threads were doing, from their samples. All blame that falls on the host comes from here.
//
// A sample has a state from the kernel and a stack. The state gives a first cause, which the stack's purpose overrides:
// a thread that computes inside a data loader is loading data. A wait on a queue is judged by its other end.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "analyze/cause.hpp"
#include "analyze/structure/stacks.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// A sample, with the cause that it would be if the GPU were idle at the time.
struct Activity {
  Nanos time = 0;
  Interval stands_for;  ///< The time that is nearer to it than to any other sample.
  StackId stack{};
  ThreadId gil_holder = 0;
  ThreadState state{};
  Cause cause{};
  bool awaits_ranks = false;
};

/// What was used over a stretch of time, in nanoseconds and bytes.
struct Used {
  double measured = 0;  ///< The part of the stretch that was measured.
  double cpu = 0, system = 0, queued = 0, read = 0, written = 0;

  /// The share of its runnable time that the thread had no CPU.
  double starvation() const { return ratio(queued, queued + cpu); }
  Reading cores() const { return measured > 0 ? Reading(cpu / measured) : Reading(); }

  void merge(const Used& other) {
    for (const auto part : {&Used::measured, &Used::cpu, &Used::system, &Used::queued, &Used::read, &Used::written})
      this->*part += other.*part;
  }
};

/// The period of samples inside a window, which puts a sample on one scale with a call that has its own stack.
constexpr double kUsualSamplePeriod = 2 * kMillisecond;

/// Whether `process` is `ancestor` or descends from it.
bool descends(const Recording& recording, ProcessId process, ProcessId ancestor);

class Host {
 public:
  using Thread = std::pair<ProcessId, ThreadId>;

  /// `stacks` spares reading them again for each segment of a recording.
  explicit Host(const Recording& recording, std::shared_ptr<const StackReader> stacks = {});

  const StackReader& stacks() const { return *stacks_; }

  /// The samples that explain a thread in that time. A thread with no Python frames, such as autograd's, works for
  /// the Python thread that waits for it: it gets that thread's stacks, and its state too unless it is itself at work.
  std::span<const Activity> during(Thread thread, Interval time) const;

  /// The stack of a call or allocation, if it says where in the program that was. The native stack of a thread that
  /// works for a Python thread does not, and older recordings have none: samples must tell then.
  template <class Row>
  StackId site_of(const Row& row) const {
    const Frame& line = recording_.frames[stacks_->where(row.stack)];
    const bool tells = line.user || line.language == Language::python || !python_.contains(row.process);
    return tells ? row.stack : StackId::none;
  }

  /// Gives `weight` to the line of a call: by its own stack, or else by the samples in it and up to `reach` after it.
  void blame(const Call& call, double weight, LineTally& lines, Nanos reach = 0) const;

  /// The cause that took most of a thread's time, and its commonest stack.
  std::pair<Cause, StackId> mostly(Thread thread, Interval time) const;

  /// With thread 0, by the whole process.
  Used used(Thread thread, Interval time) const;

  /// The raw samples of the process's other threads and of its descendants, in that time.
  std::vector<const HostSample*> others_during(Thread thread, Interval time) const;

  /// Those that have samples, and work for no other.
  std::vector<Thread> threads() const;

  /// The thread whose stacks `during` gives for this one.
  Thread owner_of(Thread thread) const;

 private:
  std::vector<Activity> explain(Thread thread) const;
  void find_kernel_io(Thread thread, std::vector<Activity>& activities) const;
  void classify(Thread thread, std::vector<Activity>& activities) const;
  const std::vector<Nanos>& call_starts(Thread thread) const;
  bool uploads_in_loop(ProcessId process) const;
  bool calls_cuda(Thread thread, Interval time) const;
  Cause awaited(Thread thread, Interval wait, bool regular) const;

  const Recording& recording_;
  std::shared_ptr<const StackReader> stacks_;
  std::map<Thread, std::vector<const HostSample*>> samples_;
  std::map<Thread, std::vector<const Usage*>> usage_;
  std::set<ProcessId> python_;

  // Made when they are first needed.
  mutable std::optional<std::map<Thread, std::vector<Nanos>>> calls_;
  mutable std::map<Thread, std::vector<Activity>> explained_;

  /// The last answer of `during`, which is mostly near the next.
  struct Cursor {
    Thread thread;
    const std::vector<Activity>* activities = nullptr;
    size_t first = 0;
  };
  mutable Cursor cursor_;
};

}  // namespace gpuwhy
