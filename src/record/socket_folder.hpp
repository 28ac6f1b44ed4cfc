#pragma once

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

 private:
  std::string path_;
  Fd lock_;  ///< `gpuwhy capture` also finds the socket through this, in /proc.
  std::string socket_path_;
};

}  // namespace gpuwhy
