// A chain is a run of elementwise kernels and casts in which each works on what an earlier one wrote. One fused kernel
// would read and write about as much as the heaviest of them does alone.
#include <set>

#include "analyze/causes/blame.hpp"
#include "analyze/causes/layout.hpp"
#include "analyze/causes/score_matrices.hpp"

namespace gpuwhy::causes {
namespace {

/// A chain that does the work of more passes than this has several inputs and results.
constexpr double kMostPassesInOne = 8;

class Chain {
 public:
  explicit Chain(const Evidence& evidence) : evidence_(evidence) {}

  /// Where no shapes are known, any kernel of a like length is taken to go on from the last.
  bool leads_to(Index work) const {
    const Task& task = evidence_.tasks[work];
    const Operation& last = evidence_.operation(members_.back());
    const Operation& next = evidence_.operation(work);
    if (last.stream != next.stream) return false;
    if (!task.has_shapes() || written_.empty())
      return next.duration() * 5 > last.duration() && last.duration() * 5 > next.duration();
    return std::ranges::any_of(task.op->inputs,
                               [&](const Operand& input) { return written_.contains(input.elements()); });
  }

  void add(Index work) {
    members_.push_back(work);
    const Task& task = evidence_.tasks[work];
    if (task.has_shapes()) written_.insert(task.op->largest.elements());
  }

  const std::vector<Index>& members() const { return members_; }

  /// The share of its time that fusing would leave.
  double left() const {
    std::set<uint32_t> kernels;
    double total = 0;
    double heaviest = 0;
    for (const Index work : members_) {
      const auto time = static_cast<double>(evidence_.operation(work).duration());
      kernels.insert(evidence_.timeline.work[work].signature);
      total += time;
      heaviest =
          std::max(heaviest, std::min(time, evidence_.tasks.moving_ns(evidence_.tasks.bytes(work)).value_or(time)));
    }
    // One kernel that is launched again and again is a loop.
    return kernels.size() > 1 ? std::max(ratio(heaviest, total), 1 / kMostPassesInOne) : 1;
  }

  void clear() {
    members_.clear();
    written_.clear();
  }

 private:
  const Evidence& evidence_;
  std::vector<Index> members_;
  std::set<double> written_;
};

class Unfused final : public Detector {
  void add(const Evidence& evidence) override {
    const Tasks& tasks = evidence.tasks;
    const std::vector<bool>& scores = in_score_matrices(evidence);
    Shortened fused;
    Chain chain(evidence);
    std::vector<bool> spared(evidence.timeline.calls.size());
    const auto close = [&] {
      if (const double left = chain.members().size() > 1 ? chain.left() : 1; left < 1) {
        for (const Index work : chain.members()) {
          fused.scale(evidence, work, left);
          const Index call = evidence.timeline.work[work].call;
          if (call != kNoIndex && work != chain.members().front() && evidence.timeline.calls[call]->graph == 0)
            spared[call] = true;
        }
        if (evidence.is_steady(chain.members().front()))
          lengths_.add(chain.members().size(), evidence.operation(chain.members().front()).duration() / left);
      }
      chain.clear();
    };
    auto step = evidence.phases.steps.begin();
    for (Index i = 0; i < evidence.timeline.work.size(); ++i) {
      for (; step != evidence.phases.steps.end() && step->work <= i; ++step) close();
      const Operation& operation = evidence.operation(i);
      const bool passes = tasks[i].is_plain_pass();
      // A short kernel, as on one value for each row, neither counts nor parts a chain.
      if (passes && operation.duration() < limits::kFullPass) continue;
      const bool fusable = passes && operation.kind == OperationKind::kernel && !changes_layout(tasks, i) &&
                           !scores[i] && !tasks.updates_weights(i);
      if (!chain.members().empty() && (!fusable || !chain.leads_to(i))) close();
      if (fusable) chain.add(i);
    }
    close();
    // One launch is left of each chain, and the framework's way to the others goes with them.
    const auto without = [&](Index call, Nanos time) { return spared[call] && time < limits::kHeldUp ? 0 : time; };
    blame_.add(evidence, fused, {.pause = without, .cost = without});
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!blame_.matters(accounts)) return std::nullopt;
    return accounts.finding(blame_, blame_.describe(accounts, Statement("unfused")).count("length", lengths_.median()),
                            Remedy("fuse-kernels"));
  }

  WorkBlame blame_{Cause::unfused};
  Tally<size_t> lengths_;
};

}  // namespace

std::unique_ptr<Detector> unfused() { return std::make_unique<Unfused>(); }

}  // namespace gpuwhy::causes
