// What a stack says.
#pragma once

#include <string>
#include <vector>

#include "analyze/statistics.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// What code is for, where its library or protocol tells. Later ones take precedence.
enum class Purpose : uint8_t {
  other,
  awaiting,      ///< It takes from a queue, or idles in an event loop.
  collecting,    ///< It waits for the result of a task that it gave to a pool.
  reading_back,  ///< A framework fetches a result from the GPU, and waits for that with no CUDA call.
  loading_data,
  importing,
  compiling,
};

class StackReader {
 public:
  explicit StackReader(const Recording& recording);

  Purpose purpose(StackId stack) const { return at(stack).purpose; }

  /// Whether its innermost frame is a framework's own machinery for getting from one launch to the next.
  bool is_dispatching(StackId stack) const { return at(stack).dispatching; }

  /// Whether it is one of the threads that a notebook's kernel, a progress bar or gpuwhy keeps for itself.
  bool is_housekeeping(StackId stack) const { return at(stack).in_tool && at(stack).user == FrameId::none; }

  /// The innermost frame of the user's own; where there is none, the most telling library frame.
  FrameId where(StackId stack) const { return at(stack).user != FrameId::none ? at(stack).user : at(stack).telling; }

 private:
  struct Summary {
    Purpose purpose{};
    bool in_tool = false;
    bool dispatching = false;
    FrameId user{};
    FrameId telling{};
  };
  const Summary& at(StackId stack) const {
    return summaries_[static_cast<size_t>(stack) < summaries_.size() ? static_cast<size_t>(stack) : 0];
  }

  std::vector<Summary> summaries_;
};

/// Weighs stacks by the line that each is blamed on.
class LineTally {
 public:
  explicit LineTally(const StackReader& reader) : reader_(reader) {}

  template <class Weight = int>
  void add(StackId stack, Weight weight = 1) {
    if (const FrameId line = reader_.where(stack); line != FrameId::none) lines_.add(line, weight);
  }
  FrameId top() const { return lines_.top(); }
  const Tally<FrameId>& lines() const { return lines_; }

 private:
  const StackReader& reader_;
  Tally<FrameId> lines_;
};

/// "train.py:41 in __getitem__", or as much of that as is known.
std::string describe(const Recording& recording, FrameId frame);

}  // namespace gpuwhy
