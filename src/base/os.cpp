#include "base/os.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <ctime>

#include "base/error.hpp"

namespace gpuwhy {
namespace {

bool read_to_end(int fd, std::string& text) {
  std::array<char, 16384> block;
  for (;;) {
    const ssize_t got = read(fd, block.data(), block.size());
    if (got == 0) return true;
    if (got > 0) text.append(block.data(), static_cast<size_t>(got));
    if (got < 0 && errno != EINTR) return false;
  }
}

int64_t now(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

MappedFile::MappedFile(const std::string& path) {
  const Fd fd = open_for_reading(path);
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) throw system_error("cannot open " + path);
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd.get(), 0);
    if (start != MAP_FAILED) {
      mapped_ = {static_cast<const char*>(start), size};
      return;
    }
  }
  if (!read_to_end(fd.get(), copy_)) throw system_error("cannot read " + path);
}

MappedFile::~MappedFile() {
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

Fd open_for_reading(const std::string& path) { return Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

std::optional<std::string> read_file(const std::string& path) {
  const Fd fd = open_for_reading(path);
  std::string text;
  if (!fd || !read_to_end(fd.get(), text)) return std::nullopt;
  return text;
}

std::optional<std::string> read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), static_cast<size_t>(length));
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = write(fd, bytes.data(), bytes.size());
    if (wrote < 0 && errno != EINTR) return false;
    if (wrote > 0) bytes.remove_prefix(static_cast<size_t>(wrote));
  }
  return true;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

int64_t monotonic_ns() { return now(CLOCK_MONOTONIC); }
int64_t wall_clock_ns() { return now(CLOCK_REALTIME); }

}  // namespace gpuwhy
