#include "analyze/structure/call_paths.hpp"

#include "base/text.hpp"

namespace gpuwhy {

CallPaths::CallPaths(const Recording& recording, const StackReader& reader) : places_(recording.stacks.size() + 1) {
  std::map<std::pair<PathId, FrameId>, PathId> known;
  std::vector<StringId> compiled(places_.size());  // The first of the user's functions below a compiler.
  for (const StackId id : recording.stacks.ids()) {
    const Stack& stack = recording.stacks[id];
    Place& place = places_[static_cast<size_t>(id)];
    StringId& traced = compiled[static_cast<size_t>(id)];
    if (stack.caller < id) {
      place = (*this)[stack.caller];
      traced = compiled[static_cast<size_t>(stack.caller)];
    }
    if (!recording.frames.has(stack.frame)) continue;
    const Frame& frame = recording.frames[stack.frame];
    // A compiler's files run as they are imported, and compile nothing.
    const bool imported = place.roles.has(Role::importing) && !reader.roles(stack.frame).has(Role::importing);
    const Roles own = imported ? Roles() : reader.roles(stack.frame);
    if (place.root == FrameId::none) place.root = stack.frame;
    if (frame.user && !place.ended) {
      place.roles.remove(Role::importing);  // A program that is itself run by an import does more than import.
      place.package = FrameId::none;
    }
    // The remedies of `gpuwhy run --apply` wait for an import from inside it.
    if (place.roles.has(Role::importing) && place.package == FrameId::none &&
        contains(recording.text(frame.file), "-packages/") && !contains(recording.text(frame.file), "/gpuwhy/_guest/"))
      place.package = stack.frame;
    place.roles.add(own);
    if (!place.roles.has(Role::importing)) running_files_.insert(frame.file);
    place.optimizing = own.has(Role::optimizing);
    if (frame.user && place.roles.has(Role::compiling) && traced == StringId::none) traced = frame.function;
    if (own.has(Role::differentiating) && traced != StringId::none) differentiated_.insert(traced);
    if (place.ended) continue;

    if (own.has(Role::evaluating)) place.doing = Doing::evaluating;
    if (own.has(Role::saving)) place.doing = Doing::saving;
    place.ended =
        own.has(Role::model) || own.has(Role::compiling) || own.has(Role::loading_data) || own.has(Role::saving);
    if (!frame.user && !own.has(Role::decoding)) continue;
    const auto [node, added] = known.try_emplace({place.path, stack.frame}, static_cast<PathId>(nodes_.size()));
    if (added) nodes_.push_back(node->first);
    place.path = node->second;
  }
}

std::vector<FrameId> CallPaths::frames(PathId path) const {
  std::vector<FrameId> all;
  for (; path != PathId::none; path = nodes_[static_cast<size_t>(path)].first) all.push_back(last_frame(path));
  std::ranges::reverse(all);
  return all;
}

}  // namespace gpuwhy
