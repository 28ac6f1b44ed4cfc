// A run of more steps also has more evaluations and checkpoints. So each phase of B is scaled to A's length, by how
// much more often it happened; but by no more than the added steps explain, or evaluating twice as often would pass.
#include "analyze/compare/jobs.hpp"

#include "analyze/compare/pairs.hpp"
#include "analyze/compare/whole_steps.hpp"
#include "model/stretches.hpp"

namespace gpuwhy {
namespace {

/// Two runs of one length can differ by this many steps, or this share, in how many count as warming up.
constexpr double kStepsOfSameLength = 1.5;
constexpr double kShareOfSameLength = 0.02;

/// Of the loop. With less of it traced, the number of its steps is mostly a guess.
constexpr double kMostlyTraced = 0.9;

/// A phase that happens once counts from this share of the steady time on.
constexpr double kLeastOnce = 0.002;

/// A stall is known only to a sample at each end.
constexpr Nanos kStallMargin = 200 * kMillisecond;

/// One recording's phases, with its loop's steps taken out of them.
class JobSide {
 public:
  explicit JobSide(const Diagnosed& side) : recording_(side.recording) {
    for (const DeviceReport& report : side.diagnosis.devices) {
      if (report.trace && (trace_ == nullptr || report.trace->busy_ns > trace_->busy_ns)) trace_ = &*report.trace;
    }
    for (const Phase& phase : side.diagnosis.phases) {
      if (!phase.steady || phase.time.empty()) continue;
      began_ = std::min(began_, phase.time.begin()->start);
      steady_ns_ += phase.time.length();
    }
    if (trace_ != nullptr && trace_->steady_ns > 0) began_ = std::max(began_, trace_->steady.start);
  }

  WholeSteps steps_of(const Phase* phase) const {
    return trace_ != nullptr && phase != nullptr && phase->steps
               ? WholeSteps(recording_, *trace_, *phase->steps, *phase)
               : WholeSteps();
  }

  void set_loop(const Phase& loop) {
    steps_ = steps_of(&loop);
    const IntervalSet left = time_of(loop, {trace_->steady.start, kForever});
    const IntervalSet ends = left.intersect(trace_->traced).subtract(IntervalSet({steps_.span}));
    // The last step has no next one to end it.
    beside_steps_ns_ = std::max(static_cast<double>(ends.length()) - steps_.mean_ns(), 0.0);
    stalled_ns_ = left.subtract(trace_->traced).intersect(stalls_that_no_window_met()).length();
    guessed_steps_ = ratio(left.length() - ends.length() - stalled_ns_, steps_.mean_ns());
  }

  double steps() const { return static_cast<double>(steps_.lengths.size() + 1) + guessed_steps_; }
  double traced_share() const { return 1 - (guessed_steps_ / steps()); }
  double loop_ns(double count) const {
    return (count * ((steps_.mean_ns() * steps_.untraced) + ratio(stalled_ns_, steps()))) + beside_steps_ns_;
  }

  /// Of a phase that happens once, only what follows start-up; and of the exit, what comes before the last work.
  double counted_ns(const Phase* phase, bool steady) const {
    if (phase == nullptr) return 0;
    if (steady) return static_cast<double>(time_of(*phase, kAllTime).length());
    if (phase->kind == PhaseKind::import || phase->kind == PhaseKind::compile) return 0;
    const Nanos last_work = trace_ != nullptr && !trace_->busy.empty() ? trace_->busy.intervals().back().end : began_;
    const Nanos time = time_of(*phase, {began_, phase->kind == PhaseKind::exit ? last_work : kForever}).length();
    return ratio(time, steady_ns_) < kLeastOnce ? 0 : static_cast<double>(time);
  }

 private:
  /// Shorter ones may be the pauses of ordinary steps, which the mean step already has.
  IntervalSet stalls_that_no_window_met() const {
    const Nanos longest_step = std::ranges::max(steps_.lengths);
    IntervalSet stalls;
    for (const Interval stall : trace_->stalls.time) {
      if (stall.length() > longest_step + kStallMargin) stalls.append(stall);
    }
    return stalls;
  }

  IntervalSet time_of(const Phase& phase, Interval within) const {
    const IntervalSet time = phase.time.intersect(IntervalSet({within})).subtract(steps_.time).subtract(steps_.waiting);
    return recording_.selection.empty() ? time : time.intersect(IntervalSet(recording_.selection));
  }

  const Recording& recording_;
  const TraceSummary* trace_ = nullptr;  ///< Of the GPU that works most.
  Nanos began_ = kForever;               ///< Where start-up ends.
  Nanos steady_ns_ = 0;
  WholeSteps steps_;
  Nanos stalled_ns_ = 0;        ///< Of the loop, between windows.
  double guessed_steps_ = 0;    ///< That fit into the loop's time between windows.
  double beside_steps_ns_ = 0;  ///< The loop's time before its first step and after its last.
};

/// Training, or else another loop, sets the length of a job; evaluation only follows it.
std::optional<size_t> choose_loop(const std::vector<PhaseChange>& pairs, const std::array<JobSide, 2>& sides) {
  const auto merit = [&](size_t i) {
    const Phase& phase = *pairs[i].phases[0];
    return std::tuple(phase.steady, phase.kind == PhaseKind::train, phase.kind != PhaseKind::evaluate,
                      phase.time.length());
  };
  std::optional<size_t> best;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto has_steps = [&](size_t side) { return !sides[side].steps_of(pairs[i].phases[side]).lengths.empty(); };
    if (has_steps(0) && has_steps(1) && (!best || merit(i) > merit(*best))) best = i;
  }
  return best;
}

/// How many times as much of a phase B did, as far as a run `length` times as long explains it.
double explained_growth(const PhaseChange& pair, double length) {
  const auto [a, b] = pair.phases;
  const double count = *pair.count.before;
  if (length == 1) return 1;
  if (a == nullptr) return *pair.count.after > 1 ? length : std::max(length, 1.0);
  // What happens every so many steps had not quite happened once more in A.
  const double most = length > 1 ? (std::ceil((count + 1) * length) - 1) / count : 1;
  const double least = length < 1 ? std::max(std::floor(count * length), 1.0) / count : 1;
  const double by_count = std::clamp(*pair.count.after / count, least, most);
  if (by_count != 1 || !a->steps || !b->steps || a->steps->count() == 0) return by_count;
  // A loop that runs once, and has grown with the other.
  const auto steps = [](const Phase& phase) {
    return static_cast<double>(phase.steps->count() + 1) *
           ratio(phase.time.length(), std::max<Nanos>(phase.traced_ns, 1));
  };
  return std::clamp(steps(*b) / steps(*a), std::min(length, 1.0), std::max(length, 1.0));
}

void describe_pair(PhaseChange& pair) {
  for (size_t i = 0; i < 2; ++i) {
    const Phase* const phase = pair.phases[i];
    if (phase == nullptr) continue;
    pair.count[i] = static_cast<double>(phase->time.intervals().size());
    pair.wall_ns[i] = static_cast<double>(phase->time.length());
    if (phase->steps) pair.median_ns[i] = static_cast<double>(phase->steps->median_ns);
  }
}

}  // namespace

JobComparison compare_jobs(std::array<const Diagnosed*, 2> diagnosed, std::vector<Statement>& remarks) {
  JobComparison job{pair_phases(diagnosed[0]->diagnosis.phases, diagnosed[1]->diagnosis.phases)};
  std::array sides{JobSide(*diagnosed[0]), JobSide(*diagnosed[1])};
  job.loop = choose_loop(job.phases, sides);
  if (job.loop) {
    for (size_t i = 0; i < 2; ++i) {
      sides[i].set_loop(*job.phases[*job.loop].phases[i]);
      job.steps[i] = sides[i].steps();
      if (sides[i].traced_share() < kMostlyTraced)
        remarks.push_back(
            Statement("diff.windows").text("side", kSideNames[i]).share("share", sides[i].traced_share()));
    }
    job.scaled =
        std::abs(job.steps.difference()) > std::max(kStepsOfSameLength, kShareOfSameLength * *job.steps.before);
  }
  const double length = job.scaled ? *job.steps.after / *job.steps.before : 1;

  for (size_t i = 0; i < job.phases.size(); ++i) {
    PhaseChange& pair = job.phases[i];
    describe_pair(pair);
    const auto [a, b] = pair.phases;
    const bool steady = (a != nullptr && a->steady) || (b != nullptr && b->steady);
    const double before = sides[0].counted_ns(a, steady);
    const double after = sides[1].counted_ns(b, steady);
    if (job.loop == i) {
      pair.compared_ns = {sides[0].loop_ns(*job.steps.before), sides[1].loop_ns(*job.steps.before)};
    } else if (before + after == 0) {
      continue;
    } else if (b != nullptr) {
      pair.compared_ns = {before, after / explained_growth(pair, length)};
    } else if (!steady || *pair.count.before * length >= 1) {
      pair.compared_ns = {before, 0};
    } else {
      remarks.push_back(Statement("diff.not-reached").text("phase", a->name));
      continue;
    }
    for (size_t side = 0; side < 2; ++side) job.time_ns[side] = job.time_ns[side].value_or(0) + *pair.compared_ns[side];
  }
  return job;
}

}  // namespace gpuwhy
