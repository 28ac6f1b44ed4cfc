#include "analyze/structure/stacks.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy {

int interest_of(const Recording& recording, const Frame& frame) {
  const std::string& file = recording.text(frame.file);
  const std::string& function = recording.text(frame.function);
  if (frame.language == Language::python) return contains(file, "-packages/") ? 3 : 2;
  if (is_user_source(file)) return 3;
  if (function.empty() || function.starts_with("libcudart")) return 0;
  return starts_with_any(base_name(recording.text(frame.module)), {"libcuda.", "libc.", "libc-", "[vdso]"}) ? 1 : 2;
}

namespace {

// A function that is written in Python has a frame, so a line that is innermost has called an extension.
Role collective_named_by(const Recording& recording, const Frame& frame) {
  if (frame.language != Language::python || !frame.user) return Role::none;
  const std::string& source = recording.text(frame.source);
  if (says(source, Says::spins_for_ranks)) return Role::spinning_collective;
  return says(source, Says::blocks_for_ranks) ? Role::blocking_collective : Role::none;
}

}  // namespace

StackReader::StackReader(const Recording& recording)
    : roles_(roles_of_frames(recording)), summaries_(recording.stacks.size() + 1) {
  const std::vector<Roles>& roles = roles_;
  const bool data_parallel = std::ranges::any_of(roles, [](Roles each) { return each.has(Role::data_parallel); });
  const bool has_ranks = std::ranges::any_of(recording.processes.rows(), [](auto& each) { return each.rank >= 0; });
  std::vector<int> interests(1);
  std::vector<Role> named(1);
  for (const Frame& frame : recording.frames.rows()) {
    interests.push_back(interest_of(recording, frame));
    named.push_back(has_ranks ? collective_named_by(recording, frame) : Role::none);
  }

  for (const StackId id : recording.stacks.ids()) {
    const Stack& stack = recording.stacks[id];
    Summary& summary = summaries_[static_cast<size_t>(id)];
    if (stack.caller < id) summary = at(stack.caller);
    if (!recording.frames.has(stack.frame)) continue;
    const Frame& frame = recording.frames[stack.frame];
    const Roles role = roles[static_cast<size_t>(stack.frame)];
    // "<string>" is the program of `python -c`. Below a file of the user's, it is code that a library has generated.
    const bool is_generated = summary.user != FrameId::none && recording.frames[summary.user].file != frame.file &&
                              recording.text(frame.file) == "<string>";
    const bool is_users = frame.user && !is_generated;
    // A program that is itself run by an import does more than import.
    if (is_users && summary.purpose == Role::importing) summary.purpose = Role::none;
    summary.purpose = std::max(summary.purpose, role.purpose());
    summary.in_tool |= role.has(Role::housekeeping);
    summary.in_model |= role.has(Role::model);
    summary.driving_gpu =
        !is_users && (summary.driving_gpu || role.has(Role::driving_gpu) || role.has(Role::dispatching));
    // A built-in function does its caller's work.
    if (frame.language != Language::python || frame.file != StringId::none || role.has(Role::dispatching))
      summary.dispatching = role.has(Role::dispatching);

    if (is_users || summary.collective == Role::data_parallel) summary.collective = Role::none;
    if (data_parallel && role.has(Role::backward)) summary.collective = Role::blocking_collective;
    for (const Role waits : {Role::blocking_collective, Role::data_parallel, Role::spinning_collective}) {
      if (role.has(waits)) summary.collective = waits;
    }
    summary.collective_by_source = named[static_cast<size_t>(stack.frame)];

    if (is_users) summary.user = stack.frame;
    if (interests[static_cast<size_t>(stack.frame)] >= std::max(1, interests[static_cast<size_t>(summary.telling)]))
      summary.telling = stack.frame;
  }
}

std::string describe(const Recording& recording, FrameId id) {
  const Frame& frame = recording.frames[id];
  const std::string& function = recording.text(frame.function);
  if (frame.file == StringId::none) {
    return frame.module == StringId::none ? function
                                          : fmt::format("{} ({})", function, base_name(recording.text(frame.module)));
  }
  std::string text(base_name(recording.text(frame.file)));
  if (frame.line > 0) text += fmt::format(":{}", frame.line);
  if (!function.empty() && function != "<module>")
    text += " in " + (function == "operator" || contains(function, "{lambda") ? "a lambda" : function);
  return text;
}

}  // namespace gpuwhy
