// The running totals that several causes share, by where the time is lost: between calls, in calls, or in work.
#pragma once

#include "analyze/causes/detector.hpp"

namespace gpuwhy::causes {

/// The host's long pauses of one cause, weighed by the idle time in each.
class PauseBlame : public Blame {
 public:
  explicit PauseBlame(Cause cause) : cause_(cause) {}

  /// The fix takes the pauses out, and shortens calls by `cost`. False where the cause kept no GPU idle.
  bool add(const Evidence& evidence, const Fix::Shorten& cost = {}) {
    return add(evidence, {.pause = evidence.without_pauses(cause_), .cost = cost}, {});
  }

  /// The same with any fix. `visit` is shown each piece that kept the GPU idle, and for how long.
  bool add(const Evidence& evidence, const Fix& fix, const std::function<void(const HostPiece&, Nanos)>& visit);

  /// The saving is the most that the cause can have cost.
  bool add(const SampledIdle& sampled);

  bool is_sampled() const { return is_sampled_; }
  bool matters(const Accounts& accounts) const { return accounts.trace().idle_share(cause_) >= limits::kNegligible; }

  /// A statement with the figures on how long the GPU idles, and how often.
  Statement describe(const Accounts& accounts, std::string_view name) const;

  Tally<ThreadState> states;
  Tally<ThreadId> gil_holders;
  Tally<Host::Thread> threads;

 private:
  Cause cause_;
  Histogram<> idle_;  ///< In each pause.
  bool several_loops_ = false;
  bool is_sampled_ = false;
};

/// The calls that idle time of one cause is blamed on.
class CallsBlame : public Blame {
 public:
  explicit CallsBlame(Cause cause) : cause_(cause) {}

  /// Only calls that `telling` accepts give the line and the name, where any does. False where no call is to blame.
  bool add(const Evidence& evidence, const std::function<bool(Index)>& telling = {});

  size_t count() const { return instances.count(); }

  /// Of the call that is most to blame. Empty where the host waited with no call to show it.
  std::string_view name(const Accounts& accounts) const { return accounts.recording.text(names_.top()); }

 private:
  Cause cause_;
  Tally<StringId> names_;
};

/// The work that is at fault, and what each piece would take after the fix.
struct Shortened {
  void set(Index work, double time) {
    candidates.push_back(work);
    times.resize(std::max<size_t>(times.size(), work + 1));
    times[work] = static_cast<Nanos>(std::clamp(time, 0.0, static_cast<double>(kForever)));
  }
  void scale(const Evidence& evidence, Index work, double share) {
    set(work, share * static_cast<double>(evidence.operation(work).duration()));
  }

  std::vector<Index> candidates;
  std::vector<Nanos> times;
};

/// Steady work that wastes busy time.
class WorkBlame : public Blame {
 public:
  /// What an operation would take after the fix, or nothing for one that is not at fault.
  using Shorter = std::function<std::optional<Nanos>(Index)>;

  explicit WorkBlame(Cause cause) : cause_(cause) {}

  /// False where none of `candidates` is at fault.
  bool add(const Evidence& evidence, std::span<const Index> candidates, const Shorter& shorter, Fix fix = {});

  /// A run that takes far longer than the others of its operator was held up by something else, and keeps that time.
  bool add(const Evidence& evidence, const Shortened& work, Fix fix = {});

  /// For work with no known fix.
  void note(const Evidence& evidence, std::span<const Index> work) {
    add(evidence, work, [&](Index i) { return evidence.operation(i).duration(); });
  }

  /// Adds its share, its typical kernel, and the operator and the module that have most to gain.
  Statement describe(const Accounts& accounts, Statement statement) const;
  double speedup() const { return ratio(before_, after_); }

  bool matters(const Accounts& accounts) const;
  size_t count() const { return count_; }
  double share(const Accounts& accounts) const { return accounts.share(time_); }

  /// The median of the kind that takes most time.
  const Operation& typical() const { return typical_.operation; }

 private:
  struct Run {
    Operation operation;
    Interval as_recorded;
  };

  Cause cause_;
  size_t count_ = 0;
  Nanos time_ = 0;
  double before_ = 0, after_ = 0;
  Tally<std::pair<OperatorId, OperatorId>> operators_;
  std::map<uint64_t, Histogram<Run>> kinds_;
  Run typical_;
};

}  // namespace gpuwhy::causes
