#include "analyze/account/cpu.hpp"
#include "analyze/causes/blame.hpp"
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
    if (!blame_.add(evidence) || loads_it_itself(blame_.states.top())) return;
    const Host::Thread consumer = blame_.threads.top();
    std::map<Host::Thread, Workers> threads;
    for (const HostSample* sample : evidence.host.others_during(consumer, evidence.phases.steady)) {
      Workers& thread = threads[{sample->process, sample->thread}];
      ++thread.samples;
      if (waits_for_work(sample->state)) continue;
      thread.states.add(sample->state);
      thread.lines.add(evidence.host.stacks(), sample->stack);
    }
    size_t count = 0;
    for (const auto& [id, thread] : threads) {
      if (thread.states.total() < limits::kRecurring || ratio(thread.states.total(), thread.samples) < 0.5) continue;
      workers_.count = std::max(workers_.count, ++count);
      workers_.states.merge(thread.states);
      workers_.lines.merge(thread.lines);
      workers_.used.merge(
          evidence.host.used({id.first, id.first == consumer.first ? id.second : 0}, evidence.phases.steady));
    }
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    const ThreadState own_state = blame_.states.top();
    const bool itself = loads_it_itself(own_state);
    const auto workers = static_cast<double>(itself ? 0 : workers_.count);
    const double busy = accounts.share(accounts.trace().steady_busy_ns);
    const double behind = busy > 0 ? (busy + accounts.trace().idle_share(Cause::input)) / busy : 1;
    const double cores = cores_allowed(accounts.recording.processes[blame_.processes.top()]).value_or(1024);
    const double needed = std::min(std::ceil(behind * std::max(workers, 1.0)) + 1, std::max(std::floor(cores), 2.0));
    Remedy more = Remedy("add-workers").number("workers", needed);
    Statement evidence = blame_.describe(accounts, "input");
    if (workers == 0) {
      if (itself && own_state != ThreadState::unknown)
        evidence.text("own_state", own_state == ThreadState::running ? "computing" : name_of(own_state));
      // Another tool's trace shows the wait for workers, but not how many there are.
      return accounts.finding(blame_, evidence, !itself && !accounts.census.has_usage ? Remedy("add-workers") : more);
    }

    const ThreadState state = workers_.states.top();
    const bool computing = state == ThreadState::running;
    const bool starved = computing && workers_.used.starvation() >= 2 * limits::kStarved;
    evidence.count("workers", workers).text("workers_line", describe(accounts.recording, workers_.lines.top()));
    evidence.share("queued", known_when(starved, workers_.used.starvation()))
        .text("state", computing ? "" : name_of(state));
    if (starved) return accounts.finding(blame_, evidence, Remedy("more-cpus"));
    if (computing && workers + 1 >= cores) return accounts.finding(blame_, evidence, Remedy("cheaper-samples"));
    if (state == ThreadState::file_read) return accounts.finding(blame_, evidence, Remedy("faster-storage"));
    return accounts.finding(blame_, evidence, more.flag("computing", computing).flag("waiting", !computing));
  }

  PauseBlame blame_{Cause::input};
  Workers workers_;
};

}  // namespace

std::unique_ptr<Detector> input() { return std::make_unique<Input>(); }

}  // namespace gpuwhy::causes
