#include "analyze/finding.hpp"

#include "analyze/structure/stacks.hpp"
#include "analyze/thresholds.hpp"

namespace gpuwhy {
namespace {

bool is_major(const Finding& finding) {
  if (finding.note_only) return false;
  return finding.saving ? *finding.saving >= limits::kFinding : info_of(finding.cause).standing != Standing::by_saving;
}

bool takes_precedence(const Finding& one, const Finding& other) {
  if (&one == &other || !is_major(one)) return false;
  if (info_of(one.cause).standing == Standing::alone) return info_of(other.cause).standing != Standing::first;
  return std::ranges::count(info_of(other.cause).yields_to, one.cause) > 0 &&
         (one.device == other.device || other.device == DeviceId::none || is_of_job(one.cause));
}

}  // namespace

std::span<const CauseInfo> all_causes() {
  using enum Cause;
#define LIST(...) {__VA_ARGS__}
#define CAUSE(id, name, detector, standing, yields_to, meaning) \
  {id, name, std::string_view(#detector) == "JOB", Standing::standing, LIST yields_to, meaning},
  static const CauseInfo all[] = {
#include "analyze/causes/causes.def"
  };
#undef CAUSE
#undef LIST
  return all;
}

Place place_of(const Recording& recording, FrameId id) {
  if (!recording.frames.has(id)) return {};
  const Frame& frame = recording.frames[id];
  return {describe(recording, id),
          recording.text(frame.file),
          recording.text(frame.function),
          recording.text(frame.source),
          recording.text(frame.module),
          frame.line,
          id};
}

bool yields(const Finding& finding, std::span<const Finding> others) {
  return std::ranges::any_of(others, [&](const Finding& other) { return takes_precedence(other, finding); });
}

void apply_precedence(std::vector<Finding>& candidates) {
  std::vector<Finding> kept;
  for (const Finding& candidate : candidates) {
    if (candidate.saving.value_or(1) >= limits::kNote && !yields(candidate, candidates)) kept.push_back(candidate);
  }
  candidates = std::move(kept);
}

Ranking rank(std::vector<Finding> candidates) {
  std::multimap<double, Finding*, std::greater<>> order;
  for (Finding& each : candidates)
    order.emplace(
        info_of(each.cause).standing == Standing::first ? 2 + each.at_stake : each.saving.value_or(each.at_stake),
        &each);
  Ranking ranking;
  for (const auto& [weight, each] : order)
    (is_major(*each) ? ranking.findings : ranking.notes).push_back(std::move(*each));
  return ranking;
}

}  // namespace gpuwhy
