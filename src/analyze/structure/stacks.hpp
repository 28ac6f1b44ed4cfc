// What a stack says, by the roles that frameworks/ gives its frames.
#pragma once

#include <string>
#include <vector>

#include "analyze/statistics.hpp"
#include "frameworks/roles.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

class StackReader {
 public:
  explicit StackReader(const Recording& recording);

  Roles roles(FrameId frame) const {
    return roles_[static_cast<size_t>(frame) < roles_.size() ? static_cast<size_t>(frame) : 0];
  }

  /// One of the roles up to `compiling`.
  Role purpose(StackId stack) const { return at(stack).purpose; }

  /// Whether a thread in that stack waits for other ranks, as it does with gloo and MPI.
  bool awaits_ranks(StackId stack, bool blocked) const {
    const Role waits = at(stack).collective != Role::none ? at(stack).collective : at(stack).collective_by_source;
    return waits == Role::spinning_collective || (blocked && waits != Role::none);
  }

  /// Whether its innermost frame is a framework's own machinery for getting from one launch to the next.
  bool is_dispatching(StackId stack) const { return at(stack).dispatching; }

  /// Whether it is inside a model, or the user's innermost line has called CUDA or a framework.
  bool drives_gpu(StackId stack) const { return at(stack).in_model || at(stack).driving_gpu; }

  /// Whether it is one of the threads that a notebook's kernel, a progress bar or gpuwhy keeps for itself.
  bool is_housekeeping(StackId stack) const { return at(stack).in_tool && at(stack).user == FrameId::none; }

  /// The innermost frame of the user's own; where there is none, the most telling library frame.
  FrameId where(StackId stack) const { return at(stack).user != FrameId::none ? at(stack).user : at(stack).telling; }

 private:
  struct Summary {
    Role purpose{};
    Role collective{};
    Role collective_by_source{};  ///< Of the innermost frame alone.
    bool in_tool = false;
    bool dispatching = false;
    bool in_model = false;
    bool driving_gpu = false;
    FrameId user{};
    FrameId telling{};
  };
  const Summary& at(StackId stack) const {
    return summaries_[static_cast<size_t>(stack) < summaries_.size() ? static_cast<size_t>(stack) : 0];
  }

  std::vector<Roles> roles_;
  std::vector<Summary> summaries_;
};

/// Weights by the line that is to blame.
class LineTally : public Tally<FrameId> {
 public:
  /// A stack that tells no line is left out.
  template <class Weight = int>
  void add(const StackReader& reader, StackId stack, Weight weight = 1) {
    const FrameId line = reader.where(stack);
    if (line == FrameId::none) return;
    Tally::add(line, weight);
    stacks_.add(stack, weight);
  }

  void merge(const LineTally& other) {
    Tally::merge(other);
    stacks_.merge(other.stacks_);
  }

  /// That the weights came with.
  const Tally<StackId>& stacks() const { return stacks_; }

 private:
  Tally<StackId> stacks_;
};

/// How much a library frame tells. The insides of the driver and libc are below `kTellingInterest`.
int interest_of(const Recording& recording, const Frame& frame);
constexpr int kTellingInterest = 2;

/// "train.py:41 in __getitem__", or as much of that as is known.
std::string describe(const Recording& recording, FrameId frame);

}  // namespace gpuwhy
