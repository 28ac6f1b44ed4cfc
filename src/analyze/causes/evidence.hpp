// What a cause has to go on, and the questions that several of them ask.
#pragma once

#include <string>
#include <string_view>

#include "analyze/diagnosis.hpp"
#include "analyze/idle.hpp"
#include "analyze/launch_lines.hpp"
#include "analyze/replay.hpp"
#include "analyze/samples.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy::causes {

struct SampleEvidence {
  const Recording& recording;
  const SampleIndex& index;
  const Host& host;
  const DeviceReport& report;
  const Tenants& tenants;
};

/// The long pauses of one cause, weighed by the idle time in each.
struct HostTime {
  Finding finding;  ///< With all but its sentences.
  Tally<ThreadState> states;
  Tally<ThreadId> gil_holders;
  Host::Thread thread;
  std::string habit;  ///< "29 ms in each step of 38 ms", or "4 times, about 150 ms each".
};

/// The calls that idle time of one cause is blamed on.
struct CallTime {
  Finding finding;   ///< With all but its saving and its sentences.
  std::string name;  ///< Of the call that is most to blame.
  size_t count = 0;
};

struct Evidence {
  const Recording& recording;
  const Host& host;
  const Timeline& timeline;
  const Pauses& pauses;
  const Dependencies& dependencies;
  const Idle& idle;
  const Replay& replay;
  const LaunchLines& lines;
  const TraceSummary& trace;
  const SampleSummary& samples;  ///< Of the steady part, as are `tenants`.
  const Tenants& tenants;
  const std::vector<Finding>& earlier;
  const LinkReport& links;

  const Device& device() const { return recording.devices[timeline.device]; }
  const Operation& operation(Index work) const { return *timeline.work[work].operation; }
  bool is_steady(Index work) const {
    return operation(work).start >= trace.steady.start && operation(work).start < trace.steady.end;
  }

  /// The share of the steady time that is idle for this cause.
  double idle_share(Cause cause) const { return trace.idle_share(cause); }

  /// Whether an earlier cause saves enough to be a finding.
  bool found(Cause cause) const;

  /// The advice for the framework in use: the first of `choices` that names it or names none.
  std::string advice(std::initializer_list<std::pair<std::string_view, std::string_view>> choices) const;

  /// "3 in each step" or "1,200 in all".
  std::string how_often(size_t count) const;

  Finding finding(Cause cause) const;

  /// Takes a cause's pieces out of the host's pauses.
  Fix::Shorten without(Cause cause) const;

  /// Nothing where the cause takes too little of the time to mention.
  std::optional<HostTime> host_time(Cause cause) const;

  /// Only calls for which `site(call)` holds give the line, where any such call was caught by a sample.
  std::optional<CallTime> call_time(Cause cause, const std::function<bool(Index)>& site = {}) const;

  /// The line of these calls, from the samples inside them. A call that is not one of them weighs 0.
  FrameId line_of_calls(const std::function<double(Index)>& weight) const;

  /// A finding on steady work that wastes busy time, with its saving, line and example. `shorter` gives what an
  /// operation would take, or nothing for one that is not at fault.
  struct Waste {
    Finding finding;
    Index typical = 0;  ///< Of the kind that wastes most.
    size_t count = 0;
    double share = 0;  ///< Of the steady time.
  };
  std::optional<Waste> waste(Cause cause, const std::function<std::optional<Nanos>(Index)>& shorter,
                             Fix fix = {}) const;

  std::string kernel_name(Index work) const;
};

std::string time_text(Nanos time);

}  // namespace gpuwhy::causes
