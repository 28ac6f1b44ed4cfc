// The request would have been met but for one of three things: what a loop has kept, what other processes hold, or the
// free pieces of the cache. The largest of those that would have sufficed is to blame. Where none would have, the step
// itself is too large.
#include "analyze/causes/detector.hpp"
#include "analyze/causes/growth.hpp"

namespace gpuwhy::causes {
namespace {

/// Of the capacity. Any cache loses some of it to its pieces, and a step that lacks less would soon ask for more.
constexpr double kWorthBlaming = 0.1;

/// With no list of the tensors, only a request of this share of the capacity shows that a step is too large.
constexpr double kLargeRequest = 0.1;

/// XLA's allocator waits 10 s for memory before it gives up, and nothing grows meanwhile.
constexpr Nanos kLongestWait = 15 * kSecond;

struct Suspect {
  double bytes = 0;
  Statement evidence;
  Remedy remedy;
  FrameId where{};
};

std::optional<Suspect> what_was_kept(const MemoryReport& memory, const Exhaustion& exhaustion) {
  Nanos end = exhaustion.failure.time - kLongestWait;
  for (const MemoryLevel& level : memory.levels)
    end = level.time <= exhaustion.failure.time ? std::max(end, level.time) : end;
  const auto growth =
      memory.steady.length() > 0 ? find_growth(memory.levels, {memory.steady.start, end}) : std::nullopt;
  // Some of it may have been let go since.
  const double grown = growth ? std::fmin(growth->to, *exhaustion.failure.live_bytes) - growth->from : 0;
  Pile pile = exhaustion.pile.value_or(Pile{});
  Statement evidence("out-of-memory.growth");
  if (growth && grown > pile.bytes) {
    evidence.bytes("kept", grown).time("within", growth->time.length());
    if (!explains(exhaustion.pile, exhaustion.contents, *growth)) pile = {};
  } else {
    evidence.bytes("kept", pile.bytes).count("rounds", known_when(pile.rounds > 0, pile.rounds));
  }
  return Suspect{std::max(grown, pile.bytes), evidence, Remedy(pile.is_of_graphs ? "drop-graphs" : "let-go"),
                 pile.where != FrameId::none ? pile.where : exhaustion.where};
}

std::optional<Suspect> other_processes(const Exhaustion& exhaustion) {
  const MemoryFailure& failure = exhaustion.failure;
  const bool met_own_limit = *failure.live_bytes + failure.requested_bytes.value_or(0) > *failure.limit_bytes;
  if (!exhaustion.others_bytes || met_own_limit) return std::nullopt;
  std::vector<int32_t> pids;
  if (exhaustion.other_pid != 0) pids.push_back(static_cast<int32_t>(exhaustion.other_pid));
  return Suspect{*exhaustion.others_bytes,
                 Statement("out-of-memory.other-process")
                     .bytes("others", exhaustion.others_bytes)
                     .ids("other", Quantity::Unit::processes, pids),
                 Remedy("free-the-gpu"), exhaustion.where};
}

// An allocator that takes its pool up front is asked only after the failed call has let go of its blocks.
std::optional<Suspect> pieces_of_cache(const Exhaustion& exhaustion, const Framework& framework) {
  const double slack = *exhaustion.failure.reserved_bytes - *exhaustion.failure.live_bytes;
  if (framework.allocator != Allocator::caches || !exhaustion.failure.requested_bytes) return std::nullopt;
  return Suspect{slack, Statement("out-of-memory.fragmentation").bytes("slack", slack), Remedy("expand-segments"),
                 exhaustion.where};
}

Suspect the_step(const Exhaustion& exhaustion) {
  const MemoryParts& parts = exhaustion.contents.parts;
  const double requested = exhaustion.failure.requested_bytes.value_or(0);
  const double model = *parts.weights + *parts.gradients + *parts.optimizer;
  const bool is_known = parts.weights || requested >= kLargeRequest * *exhaustion.capacity_bytes;
  const char* remedy = requested >= *exhaustion.failure.live_bytes          ? "work-in-chunks"
                       : model > std::max(*parts.activations, *parts.other) ? "shrink-model"
                       : *parts.other > *parts.activations                  ? "keep-data-on-host"
                       : parts.weights                                      ? "smaller-batch"
                                                                            : "need-less";
  return {0, Statement(is_known ? "out-of-memory.too-large" : "out-of-memory"), Remedy(remedy), exhaustion.where};
}

Statement contents(const Recording& recording, const Exhaustion& exhaustion) {
  Statement statement("memory.contents");
  const double live = *exhaustion.failure.live_bytes;
  if (live > 0) add_parts(statement, exhaustion.contents.parts, live);
  Tally<FrameId> lines;
  for (const MemoryHolder& holder : exhaustion.contents.holders) lines.add(holder.where, holder.bytes);
  const double most = lines.share(lines.top()) * lines.total();
  if (lines.top() != FrameId::none && most >= live / 4)
    statement.text("line", describe(recording, lines.top())).bytes("of_line", most);
  return statement;
}

class OutOfMemory final : public Detector {
  // The first process to run out takes the others of its job along.
  std::optional<Finding> conclude(const Accounts& accounts) const override {
    const ProcessReport* first = nullptr;
    Nanos time = kForever;
    for (const ProcessReport& process : accounts.diagnosis.processes) {
      if (!process.memory.exhaustion || process.memory.exhaustion->failure.time >= time) continue;
      first = &process;
      time = process.memory.exhaustion->failure.time;
    }
    if (first == nullptr || !first->memory.exhaustion) return std::nullopt;
    return explain(accounts, first->memory, *first->memory.exhaustion);
  }

  static Finding explain(const Accounts& accounts, const MemoryReport& memory, const Exhaustion& exhaustion) {
    const Recording& recording = accounts.recording;
    const MemoryFailure& failure = exhaustion.failure;
    const std::string_view framework = failure.framework != StringId::none
                                           ? recording.text(failure.framework)
                                           : recording.fact(FactKey::framework, failure.process).value_or("");
    const double capacity = exhaustion.capacity_bytes.value_or(*failure.reserved_bytes);
    const double lacking = *failure.live_bytes + failure.requested_bytes.value_or(0) - capacity;
    const auto cache = pieces_of_cache(exhaustion, framework_named(framework));
    Suspect blamed = the_step(exhaustion);
    for (const auto& suspect :
         {what_was_kept(memory, exhaustion), other_processes(exhaustion), lacking <= 0 ? cache : std::nullopt}) {
      if (suspect && suspect->bytes > std::max({blamed.bytes, lacking, kWorthBlaming * capacity})) blamed = *suspect;
    }

    const size_t dot = blamed.evidence.name.find('.');
    blamed.remedy.text("kind", dot != std::string::npos ? blamed.evidence.name.substr(dot + 1) : "")
        .text("framework", framework);
    blamed.evidence.bytes("requested", failure.requested_bytes)
        .bytes("live", failure.live_bytes)
        .bytes("capacity", exhaustion.capacity_bytes)
        .flag("limited", failure.limit_bytes == exhaustion.capacity_bytes && failure.limit_bytes)
        .text("failed_at", exhaustion.where != blamed.where ? describe(recording, exhaustion.where) : "")
        .time("after", failure.time - accounts.census.origin.value_or(accounts.census.extent.start))
        .count("times", known_when(exhaustion.count > 1, static_cast<double>(exhaustion.count)))
        .flag("went_on", recording.ending() == Ending::succeeded);
    Finding finding{.at_stake = 1,
                    .where = place_of(recording, blamed.where),
                    .evidence = {blamed.evidence},
                    .remedy = blamed.remedy,
                    .device = failure.device,
                    .process = failure.process,
                    .example = Interval{failure.time, failure.time}};
    if (Statement held = contents(recording, exhaustion);
        !held.figures.empty() && *failure.live_bytes >= kWorthBlaming * capacity)
      finding.evidence.push_back(held);
    return finding;
  }
};

}  // namespace

std::unique_ptr<Detector> out_of_memory() { return std::make_unique<OutOfMemory>(); }

}  // namespace gpuwhy::causes
