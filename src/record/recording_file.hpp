// Programs often clear or rename their output folder, and the recording may be in it. An open file outlives its name,
// so nothing is lost if it gets a new one before it is closed.
//
// A file that was removed is copied to a temporary folder at once, so that it also survives a kill of the recorder.
// It is not put back while the program runs, which may count on an empty folder, or on none.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace gpuwhy {

/// The file that a recording is written to, wherever it is moved. A pipe, a device or a file in memory is only written.
class RecordingFile {
 public:
  /// `fd` must be open for reading too, where it is a regular file.
  explicit RecordingFile(Fd fd = {});

  explicit operator bool() const { return static_cast<bool>(fd_); }

  /// Where it is now, as an absolute path.
  const std::string& path() const { return path_; }

  /// False leaves the reason in errno.
  bool write(std::string_view bytes) const { return write_all(fd_.get(), bytes); }

  /// Notes a new name, and rescues a file that has none. It touches the disk only where something has changed.
  void follow();

  /// Has `fill` write a new file, which takes this one's place in one step. Throws `Error`, and then keeps the old.
  void replace(const std::function<void(int fd)>& fill);

  /// Brings a rescued file back to its folder, or else to the current one, and syncs it. Throws `Error`.
  void close();

 private:
  std::string present_name() const;
  bool is_at(const std::string& path) const;
  bool move_to(std::optional<NewFile> target);
  void settle();

  enum class State : uint8_t { unnamed, named, rescued, removed };

  Fd fd_;
  std::string path_;
  std::string first_path_;
  mode_t mode_ = 0;
  State state_ = State::unnamed;
};

}  // namespace gpuwhy
