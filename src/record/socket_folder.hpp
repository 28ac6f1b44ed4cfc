#pragma once

#include <sys/types.h>

#include <string>

#include "base/os.hpp"

namespace gpuwhy {

/// A private folder for the recorder's socket. It is locked for as long as its recorder lives.
class SocketFolder {
 public:
  /// Also clears away the folders that this user's killed recorders have left beside it. Throws `Error`.
  SocketFolder();
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  const std::string& socket_path() const { return socket_path_; }

  /// Lets another user's processes connect, which takes root. Throws `Error`.
  void admit(uid_t user);

  /// Copies the tracer here, for a process that cannot read it where it is, and gives the copy's path. Throws `Error`.
  std::string lend(const std::string& tracer);

 private:
  std::string path_;
  Fd lock_;  ///< `gpuwhy capture` also finds the socket through this, in /proc.
  std::string socket_path_;
  std::optional<uid_t> admitted_;
};

}  // namespace gpuwhy
