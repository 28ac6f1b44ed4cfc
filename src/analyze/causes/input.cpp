#include <set>

#include "analyze/account/cpu.hpp"
#include "analyze/causes/blame.hpp"
#include "analyze/causes/libraries.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

/// Child processes and other threads.
struct Workers {
  size_t count = 0;
  size_t samples = 0;
  Tally<ThreadState> states;  ///< Of the samples in which they do something other than wait for work.
  LineTally lines;
  Used used;
};

/// The child processes that run a loader's code, at work or not.
class LoaderProcesses {
 public:
  void add(const Segment& segment, ProcessId consumer) {
    for (const HostSample& sample : segment.recording.host_samples) {
      if (sample.process != consumer && segment.host.stacks().purpose(sample.stack) == Role::loading_data &&
          descends(segment.recording, sample.process, consumer))
        processes_.insert(sample.process);
    }
  }

  size_t total() const { return processes_.size(); }

  /// How many there are at a time. Their starts and ends are noticed late, so it counts in the middle of each life.
  size_t at_once(const Recording& recording) const {
    std::vector<Nanos> starts, ends, middles;
    for (const ProcessId id : processes_) {
      const Process& process = recording.processes[id];
      starts.push_back(process.start);
      ends.push_back(process.end > process.start ? process.end : kForever);
      middles.push_back((starts.back() / 2) + (ends.back() / 2));
    }
    std::ranges::sort(starts);
    std::ranges::sort(ends);
    std::vector<size_t> counts;
    counts.reserve(middles.size());
    for (const Nanos time : middles) {
      counts.push_back(static_cast<size_t>((std::ranges::upper_bound(starts, time) - starts.begin()) -
                                           (std::ranges::lower_bound(ends, time) - ends.begin())));
    }
    return median(std::move(counts));
  }

 private:
  std::set<ProcessId> processes_;
};

/// With this share of the wait spent on the workers and not by them, more of them would gain little.
constexpr double kMuchOfTheWait = 0.25;

bool waits_for_work(ThreadState state) {
  return state == ThreadState::lock || state == ThreadState::pipe || state == ThreadState::requests ||
         state == ThreadState::other_wait || state == ThreadState::child;
}

bool loads_it_itself(ThreadState state) {
  return state == ThreadState::running || state == ThreadState::file_read || state == ThreadState::network ||
         state == ThreadState::collecting_garbage || state == ThreadState::unknown;
}

class Input final : public Detector {
  void add(const Evidence& evidence) override {
    if (blame_.add(evidence)) add_workers(evidence.timeline.segment, evidence.phases.steady);
  }

  bool add_sampled(const SampledIdle& sampled) override {
    if (!blame_.add(sampled)) return false;
    add_workers(sampled.segment, sampled.time);
    return true;
  }

  void add_workers(const Segment& segment, Interval time) {
    const Host::Thread consumer = blame_.threads.top();
    processes_.add(segment, consumer.first);
    if (loads_it_itself(blame_.states.top()) && processes_.total() == 0) return;
    std::map<Host::Thread, Workers> threads;
    for (const HostSample* sample : segment.host.others_during(consumer, time)) {
      Workers& thread = threads[{sample->process, sample->thread}];
      ++thread.samples;
      if (waits_for_work(sample->state)) continue;
      thread.states.add(sample->state);
      thread.lines.add(segment.host.stacks(), sample->stack);
    }
    size_t count = 0;
    for (const auto& [id, thread] : threads) {
      if (thread.states.total() < limits::kRecurring || ratio(thread.states.total(), thread.samples) < 0.5) continue;
      workers_.count = std::max(workers_.count, ++count);
      workers_.states.merge(thread.states);
      workers_.lines.merge(thread.lines);
      workers_.used.merge(segment.host.used({id.first, id.first == consumer.first ? id.second : 0}, time));
    }
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const ThreadState own_state = blame_.states.top();
    // A thread also computes while it forks workers and unpacks their batches.
    const bool itself =
        loads_it_itself(own_state) &&
        (processes_.total() == 0 || share_in(accounts.recording, blame_.lines, Role::making_batches) > 0.5);
    const size_t present = itself ? 0 : processes_.at_once(accounts.recording);
    if (auto finding = present > 0 ? without_more_workers(accounts, present) : std::nullopt) return finding;
    const auto workers = static_cast<double>(itself        ? 0
                                             : present > 0 ? std::min(present, workers_.count)
                                                           : workers_.count);
    const double busy = accounts.share(accounts.trace().steady_busy_ns);
    const double behind = busy > 0 ? (busy + accounts.trace().idle_share(Cause::input)) / busy : 1;
    const double cores = cores_allowed(accounts.recording.processes[blame_.processes.top()]).value_or(1024);
    const double had = std::max(workers, static_cast<double>(present));
    const ThreadState state = workers_.states.top();
    const bool computing = state == ThreadState::running;
    // Workers that wait need no core each.
    const double fewest = computing ? had + 1 : std::ceil(1.5 * had);
    const double needed =
        std::max(std::min(std::ceil(behind * std::max(workers, 1.0)) + 1, std::max(std::floor(cores), 2.0)), fewest);
    Remedy more = Remedy("add-workers").number("workers", needed);
    Statement evidence = blame_.describe(accounts, "input");
    if (workers == 0) {
      if (itself && own_state != ThreadState::unknown)
        evidence.text("own_state", own_state == ThreadState::running ? "computing" : name_of(own_state));
      // Another tool's trace shows the wait for workers, but not how many there are.
      return accounts.finding(blame_, evidence, !itself && !accounts.census.has_usage ? Remedy("add-workers") : more);
    }

    const bool starved = computing && workers_.used.starvation() >= 2 * limits::kStarved;
    // With no trace there is no wait to show on a timeline, and the workers' line is what the samples have to tell.
    const bool shows_workers = blame_.is_sampled() && !workers_.lines.empty();
    evidence.count("workers", had)
        .text("workers_line", shows_workers ? "" : describe(accounts.recording, workers_.lines.top()));
    evidence.share("queued", known_when(starved, workers_.used.starvation()))
        .text("state", computing ? "" : name_of(state))
        .text("waiting_line", shows_workers ? describe(accounts.recording, blame_.lines.top()) : "");
    Blame blame = blame_;
    if (shows_workers) blame.lines = workers_.lines;
    if (starved) return accounts.finding(blame, evidence, Remedy("more-cpus"));
    if (computing && had + 1 >= cores) return accounts.finding(blame, evidence, Remedy("cheaper-samples"));
    if (state == ThreadState::file_read) return accounts.finding(blame, evidence, Remedy("faster-storage"));
    return accounts.finding(blame, evidence, more.flag("computing", computing).flag("waiting", !computing));
  }

  /// Where the loader has workers, and the wait is not for their work.
  std::optional<Finding> without_more_workers(const Accounts& accounts, size_t present) const {
    const double starts = std::round(ratio(processes_.total(), present));
    const double managing = share_in(accounts.recording, blame_.lines, Role::managing_workers);
    const double receiving = share_in(accounts.recording, blame_.lines, Role::receiving_batches);
    const bool idle = workers_.count == 0;
    if (starts >= limits::kRecurring && (idle || managing >= kMuchOfTheWait)) {
      return accounts.finding(blame_,
                              blame_.describe(accounts, "input.restarts")
                                  .count("workers", present)
                                  .count("starts", starts)
                                  .share("managing", known_when(managing > 0, managing)),
                              Remedy("keep-workers").flag("receiving", receiving >= kMuchOfTheWait));
    }
    if (!idle) return std::nullopt;
    const bool unpacks = receiving >= kMuchOfTheWait || blame_.states.top() == ThreadState::running;
    return accounts.finding(blame_, blame_.describe(accounts, "input.idle-workers").count("workers", present),
                            Remedy(unpacks ? "hand-over-less" : "prefetch-more"));
  }

  PauseBlame blame_{Cause::input};
  LoaderProcesses processes_;
  Workers workers_;
};

}  // namespace

std::unique_ptr<Detector> input() { return std::make_unique<Input>(); }

}  // namespace gpuwhy::causes
