#include "analyze/causes/libraries.hpp"

#include <set>

#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy::causes {
namespace {

/// A function with less of a line's time does not explain it.
constexpr double kTellingFunction = 0.2;

/// Remembers which frames have one role.
class FramesOf {
 public:
  FramesOf(const Recording& recording, Role role) : recording_(recording), role_(role) {}

  bool contain(FrameId frame) {
    const auto [entry, added] = known_.try_emplace(frame);
    if (added) entry->second = has_role(recording_, frame, role_);
    return entry->second;
  }

 private:
  const Recording& recording_;
  Role role_;
  std::map<FrameId, bool> known_;
};

/// A CUDA call's own frames are no library that the line uses, and neither is the stub that launches its kernel.
bool is_cudas(const Recording& recording, const Frame& frame) {
  return frame.language == Language::native &&
         (is_user_source(recording.text(frame.file)) ||
          starts_with_any(recording.text(frame.function), {"cuda", "__cuda", "__device_stub"}) ||
          starts_with_any(base_name(recording.text(frame.module)), {"libcuda", "libcupti", "libgpuwhy"}));
}

struct Descent {
  std::vector<FrameId> frames;  ///< Innermost first.
  double weight = 0;
};

/// The frames below the heaviest line, in each of its stacks that has any.
std::vector<Descent> descents_of(const Recording& recording, const LineTally& lines) {
  std::vector<Descent> descents;
  const FrameId line = lines.top();
  const double whole = lines.share(line) * lines.total();
  for (const auto& [stack, weight] : lines.stacks()) {
    std::vector<FrameId> frames = frames_in(recording, stack);
    const auto user = std::ranges::find_if(frames, [&](FrameId frame) { return recording.frames[frame].user; });
    if (user == frames.begin() || user == frames.end() || *user != line) continue;
    frames.erase(user, frames.end());
    const auto cuda = std::find_if(frames.rbegin(), frames.rend(),
                                   [&](FrameId frame) { return is_cudas(recording, recording.frames[frame]); });
    frames.erase(frames.begin(), cuda.base());
    if (!frames.empty()) descents.push_back({std::move(frames), ratio(weight, whole)});
  }
  return descents;
}

bool hold_most(const std::vector<Descent>& descents) {
  double share = 0;
  for (const Descent& descent : descents) share += descent.weight;
  return share > 0.5;
}

/// "generate (transformers/generation/utils.py)", or "cufftPlan1d (libcufft.so.12)".
std::string function_label(const Recording& recording, FrameId id) {
  const Frame& frame = recording.frames[id];
  const std::string_view file = recording.text(frame.file);
  constexpr std::string_view kPackages = "-packages/";
  const size_t package = file.rfind(kPackages);
  const std::string_view home = package != std::string_view::npos ? file.substr(package + kPackages.size())
                                : file.empty()                    ? base_name(recording.text(frame.module))
                                                                  : base_name(file);
  return recording.text(frame.function) + (home.empty() ? "" : " (" + std::string(home) + ")");
}

}  // namespace

bool is_in_library(const Recording& recording, const LineTally& lines) {
  return !lines.empty() && (!recording.frames[lines.top()].user || hold_most(descents_of(recording, lines)));
}

std::optional<Statement> library_functions(const Recording& recording, const LineTally& lines) {
  std::vector<Descent> descents = descents_of(recording, lines);
  if (!hold_most(descents)) return std::nullopt;

  // The lines of one function count together, as its first frame.
  std::map<std::tuple<StringId, StringId, StringId>, FrameId> functions;
  FramesOf wrappers(recording, Role::wrapping);
  Tally<FrameId> within;
  for (auto& [frames, weight] : descents) {
    std::erase_if(frames, [&](FrameId frame) { return wrappers.contain(frame); });
    int most = kTellingInterest;
    for (const FrameId frame : frames) most = std::max(most, interest_of(recording, recording.frames[frame]));
    std::erase_if(frames, [&](FrameId frame) { return interest_of(recording, recording.frames[frame]) < most; });
    for (FrameId& id : frames) {
      const Frame& frame = recording.frames[id];
      id = functions.try_emplace({frame.function, frame.file, frame.module}, id).first->second;
    }
    for (const FrameId function : std::set(frames.begin(), frames.end())) within.add(function, weight);
  }
  Tally<FrameId> innermost;
  for (const auto& [frames, weight] : descents) {
    const auto telling = std::ranges::find_if(
        frames, [&](FrameId function) { return within.share(function) * within.total() >= kTellingFunction; });
    if (telling != frames.end()) innermost.add(*telling, weight);
  }

  auto ranked = innermost.ranked();
  std::erase_if(ranked, [](const auto& entry) { return entry.second < kTellingFunction; });
  const std::string& source = recording.text(recording.frames[lines.top()].source);
  if (std::ranges::all_of(ranked, [&](const auto& entry) {
        return contains(source, recording.text(recording.frames[entry.first].function) + "(");
      }))
    return std::nullopt;
  Statement statement("inside");
  statement.text("function", function_label(recording, ranked[0].first)).share("share", ranked[0].second);
  if (ranked.size() > 1)
    statement.text("next_function", function_label(recording, ranked[1].first)).share("next_share", ranked[1].second);
  return statement;
}

double share_in(const Recording& recording, const LineTally& lines, Role role) {
  FramesOf frames(recording, role);
  double sum = 0;
  for (const auto& [stack, weight] : lines.stacks()) {
    if (std::ranges::any_of(frames_in(recording, stack), [&](FrameId frame) { return frames.contain(frame); }))
      sum += weight;
  }
  return ratio(sum, lines.total());
}

std::string_view framework_in_stacks(const Recording& recording) {
  for (const Framework& framework : frameworks()) {
    const auto is_its = [&](const Frame& frame) { return contains(recording.text(frame.file), framework.package); };
    if (!framework.name.empty() && std::ranges::any_of(recording.frames.rows(), is_its)) return framework.name;
  }
  return {};
}

}  // namespace gpuwhy::causes
