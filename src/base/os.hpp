// Thin wrappers over POSIX.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace gpuwhy {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// A whole file, mapped for reading. A pipe is read into memory instead. Throws `Error`.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapped_.empty() ? std::string_view(copy_) : mapped_; }

 private:
  std::string_view mapped_;
  std::string copy_;
};

Fd open_for_reading(const std::string& path);

/// The contents of a small file, such as those in /proc and /sys.
std::optional<std::string> read_file(const std::string& path);
std::optional<std::string> read_link(const std::string& path);

/// Writes all of `bytes`. False leaves the reason in errno.
bool write_all(int fd, std::string_view bytes);

/// The value of an environment variable; empty where it is not set.
std::string environment(const char* name);
std::string host_name();

int64_t monotonic_ns();
int64_t wall_clock_ns();

}  // namespace gpuwhy
