#pragma once

#include <functional>
#include <string>

#include "base/os.hpp"
#include "model/recording.hpp"

namespace gpuwhy::format {

/// Turns a growing recording into the bytes of a file, a batch at a time.
class Encoder {
 public:
  /// Encodes the dictionary rows that are new or changed and all the events, which it removes from `recording`.
  std::string drain(Recording& recording);

  /// What closes the file.
  std::string finish();

 private:
  bool started_ = false;
  std::string second_copy_;  ///< Of the last batch's dictionaries: written a batch later, so that it lies elsewhere.
};

/// Creates a file for writing. Throws `Error`, also where it exists and `overwrite` is false, or where it is
/// being written.
Fd create_file(const std::string& path, bool overwrite);

/// The chunks of every dictionary, whole.
std::string all_dictionaries(const Recording& recording);

struct Trimmed {
  Nanos kept_from = 0;  ///< Every event after this time was kept.
  bool all_allocations = true;
};

/// Gives `keep` the chunks of `file` that a shorter copy needs besides its dictionaries: the remarks, the first anchor,
/// the allocations if they are few, and the newest events, in about `room` bytes.
Trimmed trim(std::string_view file, size_t room, const std::function<void(std::string_view)>& keep);

/// The bytes of a file that holds all of `recording`.
std::string serialize(const Recording& recording);

/// Writes all of `recording` to a new file. Throws `Error`.
void write_file(const Recording& recording, const std::string& path, bool overwrite);

}  // namespace gpuwhy::format
