#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "analyze/cpu.hpp"
#include "base/units.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

struct Workers {
  size_t count = 0;
  ThreadState state{};
  double starvation = 0;
  FrameId line{};
};

/// The child processes and other threads that spend most of the steady time on something other than waiting for work.
Workers find_workers(const Evidence& evidence, Host::Thread consumer) {
  std::map<Host::Thread, std::vector<const HostSample*>> at_work;
  std::map<Host::Thread, size_t> seen;
  for (const HostSample* sample : evidence.host.others_during(consumer, evidence.trace.steady)) {
    const Host::Thread thread(sample->process, sample->thread);
    ++seen[thread];
    const bool idle = sample->state == ThreadState::lock || sample->state == ThreadState::pipe ||
                      sample->state == ThreadState::requests || sample->state == ThreadState::other_wait ||
                      sample->state == ThreadState::child;
    if (!idle) at_work[thread].push_back(sample);
  }

  Workers workers;
  Tally<ThreadState> states;
  LineTally lines(evidence.host.stacks());
  Used used;
  for (const auto& [thread, samples] : at_work) {
    if (samples.size() < limits::kRecurring || samples.size() * 2 < seen[thread]) continue;
    ++workers.count;
    for (const HostSample* sample : samples) {
      states.add(sample->state);
      lines.add(sample->stack);
    }
    const Used own =
        evidence.host.used({thread.first, thread.first == consumer.first ? thread.second : 0}, evidence.trace.steady);
    used.cpu += own.cpu;
    used.queued += own.queued;
  }
  return {workers.count, states.top(), used.starvation(), lines.top()};
}

}  // namespace

Verdict input(const Evidence& evidence) {
  auto time = evidence.host_time(Cause::input);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  finding.headline = "The GPU waits for data.";
  finding.evidence = fmt::format("It idles for {} while the next batch is loaded.", time->habit);

  const double busy = ratio(evidence.trace.steady_busy_ns, evidence.trace.steady_ns);
  const double behind = busy > 0 ? (busy + evidence.idle_share(Cause::input)) / busy : 1;
  const double cores = cores_allowed(evidence.recording.processes[finding.process]).value_or(1024);
  const ThreadState state = time->states.top();
  const bool in_line = state == ThreadState::running || state == ThreadState::file_read ||
                       state == ThreadState::network || state == ThreadState::collecting_garbage ||
                       state == ThreadState::unknown;
  const Workers workers = in_line ? Workers{} : find_workers(evidence, time->thread);
  const auto needed = static_cast<int>(
      std::min(std::ceil(behind * static_cast<double>(std::max<size_t>(workers.count, 1))) + 1, std::max(cores, 2.0)));
  const std::string more =
      evidence.advice({{"pytorch", fmt::format("Give the DataLoader num_workers={} or more", needed)},
                       {"tensorflow", "Use num_parallel_calls=tf.data.AUTOTUNE and end the pipeline with prefetch()"},
                       {"", fmt::format("Prepare batches ahead of time in {} or more workers", needed)}});
  if (workers.count == 0) {
    if (in_line && state != ThreadState::unknown) {
      finding.evidence += fmt::format(" The feeding thread loads it itself, mostly {}.",
                                      state == ThreadState::running ? "computing" : name_of(state));
    }
    // Another tool's trace shows the wait for workers, but not how many there are.
    const bool unseen = !in_line && evidence.recording.usage.empty();
    finding.advice = unseen ? "Load it with more workers, or make each sample cheaper." : more + ".";
    return finding;
  }

  const std::string who = format_count(workers.count, "worker", "workers");
  const std::string at = workers.line != FrameId::none ? ", at " + describe(evidence.recording, workers.line) : "";
  if (workers.state == ThreadState::running && workers.starvation >= 2 * limits::kStarved) {
    finding.evidence +=
        fmt::format(" Its {} lack CPU: they wait for one {} of the time{}.", who, format_share(workers.starvation), at);
    finding.advice = "Give the job more CPUs, or make each sample cheaper; more workers will not help.";
  } else if (workers.state == ThreadState::running) {
    finding.evidence += fmt::format(" It has {}, busy computing{}.", who, at);
    finding.advice = static_cast<double>(workers.count) + 1 < cores
                         ? more + ", or make each sample cheaper."
                         : "Every core is in use: make each sample cheaper, or do that work on the GPU.";
  } else {
    finding.evidence += fmt::format(" It has {}, mostly {}{}.", who, name_of(workers.state), at);
    finding.advice = workers.state == ThreadState::file_read
                         ? "Move the data to a faster disk or into memory, or read fewer and larger files."
                         : more + ", so that their waits overlap.";
  }
  return finding;
}

}  // namespace gpuwhy::causes
