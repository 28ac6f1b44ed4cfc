#include "frameworks/roles.hpp"

#include <fnmatch.h>

#include <map>

#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// The rules that a frame of that file and binary can match.
std::vector<const FrameRule*> rules_for(const std::string& file, std::string_view library) {
  const std::string path = "/" + file;  // torch.profiler cuts off the folder that a package lies in.
  std::vector<const FrameRule*> rules;
  for (const Framework& framework : frameworks()) {
    for (const FrameRule& rule : framework.frames) {
      if (has_part(path, rule.file) && library.starts_with(rule.library) && (rule.event == nullptr || file.empty()))
        rules.push_back(&rule);
    }
  }
  return rules;
}

bool matches(const FrameRule& rule, const std::string& function) {
  return (*rule.function == 0 || fnmatch(rule.function, function.c_str(), FNM_EXTMATCH) == 0) &&
         (rule.event == nullptr || rule.event(function));
}

Roles roles_among(const std::vector<const FrameRule*>& rules, const std::string& function) {
  Roles roles;
  for (const FrameRule* rule : rules) {
    if (matches(*rule, function)) roles.add(rule->role);
  }
  return roles;
}

}  // namespace

std::vector<Roles> roles_of_frames(const Recording& recording) {
  std::map<std::pair<StringId, StringId>, std::vector<const FrameRule*>> by_file;
  std::vector<Roles> all(1);
  for (const Frame& frame : recording.frames.rows()) {
    const auto [rules, added] = by_file.try_emplace({frame.file, frame.module});
    if (added) rules->second = rules_for(recording.text(frame.file), base_name(recording.text(frame.module)));
    all.push_back(roles_among(rules->second, recording.text(frame.function)));
  }
  return all;
}

Roles roles_of(const Recording& recording, FrameId id) {
  const Frame& frame = recording.frames[id];
  return roles_among(rules_for(recording.text(frame.file), base_name(recording.text(frame.module))),
                     recording.text(frame.function));
}

std::vector<FrameId> frames_in(const Recording& recording, StackId stack) {
  std::vector<FrameId> frames;
  while (recording.stacks.has(stack)) {
    frames.push_back(recording.stacks[stack].frame);
    stack = recording.stacks[stack].caller < stack ? recording.stacks[stack].caller : StackId::none;
  }
  return frames;
}

}  // namespace gpuwhy
