#pragma once

#include <vector>

#include "model/intervals.hpp"
#include "model/launches.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// An operation, in its place in the order of launches.
struct Work {
  const Operation* operation = nullptr;
  Index call = kNoIndex;    ///< That launched it, in `Timeline::calls`.
  Index after = 0;          ///< How many calls had begun when it was launched.
  uint32_t signature = 0;   ///< Equal for kernels of one name, and for copies of one direction. Counts up from 0.
  bool small_copy = false;  ///< One of many small copies that could be one.

  const Operation* operator->() const { return operation; }
};

/// A call that is inside no other.
struct HostCall {
  const Call* call = nullptr;
  /// The call of the process, in any thread, that ended last before this one began. Threads hand work to each other
  /// unseen, as PyTorch's main thread does to autograd's, and this is the best guess at what set this call off.
  Index trigger = kNoIndex;
  Index previous = kNoIndex;  ///< In the same thread.
  Index work = kNoIndex;      ///< The first that it launched.
  StreamId stream{};          ///< What a sync, event record or stream wait concerned, where known.
  uint32_t event = 0;

  const Call* operator->() const { return call; }
};

/// One GPU's operations, and the calls of the processes that launched them.
struct Timeline {
  Timeline(const Recording& source, const CallIndex& index, DeviceId id);

  /// The host's time between a call's trigger and the call.
  Interval pause_before(Index call) const {
    const HostCall& next = calls[call];
    return {next.trigger != kNoIndex ? calls[next.trigger]->end : next->start, next->start};
  }

  /// Visits calls and work in the order in which they were issued: `begin(call)`, its `work(work)`, `end(call)`.
  template <class Begin, class OnWork, class End>
  void walk(Begin begin, OnWork on_work, End end) const {
    Index next = 0;
    for (Index call = 0;; ++call) {
      for (; next < work.size() && work[next].after <= call; ++next) on_work(next);
      if (call == calls.size()) return;
      begin(call);
      for (; next < work.size() && work[next].call == call; ++next) on_work(next);
      end(call);
    }
  }

  const Recording& recording;
  DeviceId device;
  std::vector<Work> work;
  std::vector<HostCall> calls;
  std::vector<Index> by_start;  ///< Positions in `work`, in the order of their start on the GPU.
  uint32_t signatures = 0;
  ProcessId main_process{};  ///< With the most operations.
  IntervalSet busy;
  IntervalSet traced;  ///< Covers `busy`.
  IntervalSet holes;   ///< Not busy, and not known to be idle: work that the recording lacks may have run.

 private:
  std::vector<Index> collect_calls(const std::vector<bool>& involved);
  void find_triggers();
  void order_work();
  void classify_work();
};

/// The time in which a tracer was attached and did not trace.
IntervalSet untraced_time(const Timeline& timeline);

}  // namespace gpuwhy
