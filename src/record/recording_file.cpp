#include "record/recording_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

namespace fs = std::filesystem;

bool copy_all(const Fd& from, const Fd& to) {
  constexpr size_t kMostAtOnce = 1U << 30U;
  for (off_t offset = 0;;) {
    const ssize_t copied = sendfile(to.get(), from.get(), &offset, kMostAtOnce);
    if (copied == 0) return true;
    if (copied < 0 && errno != EINTR) return false;
  }
}

/// NFS and FUSE rename an open file that is removed, and remove it when it is closed.
bool is_hidden_until_closed(const std::string& path) {
  return starts_with_any(base_name(path), {".nfs", ".fuse_hidden"});
}

}  // namespace

RecordingFile::RecordingFile(Fd fd) : fd_(std::move(fd)), path_(present_name()), first_path_(path_) {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0 || !S_ISREG(status.st_mode) || !is_at(path_)) return;
  mode_ = status.st_mode & ACCESSPERMS;
  state_ = State::named;
}

std::string RecordingFile::present_name() const {
  return read_link(fmt::format("/proc/self/fd/{}", fd_.get())).value_or("");
}

bool RecordingFile::is_at(const std::string& path) const {
  struct stat ours{};
  struct stat there{};
  return fstat(fd_.get(), &ours) == 0 && stat(path.c_str(), &there) == 0 && ours.st_dev == there.st_dev &&
         ours.st_ino == there.st_ino;
}

void RecordingFile::follow() {
  if (state_ == State::unnamed || state_ == State::removed) return;
  const std::string name = present_name();
  if (name == path_) return;
  if (is_at(name) && !is_hidden_until_closed(name)) {
    path_ = name;
  } else if (name == present_name()) {  // Otherwise it is being moved again.
    state_ = move_to(create_temporary(fs::path(first_path_).filename())) ? State::rescued : State::removed;
  }
}

bool RecordingFile::move_to(std::optional<NewFile> target) {
  if (!target) return false;
  if (!copy_all(fd_, target->fd) || fsync(target->fd.get()) != 0) {
    const int code = errno;
    unlink(target->path.c_str());
    errno = code;
    return false;
  }
  if (is_at(path_)) unlink(path_.c_str());
  fd_ = std::move(target->fd);
  path_ = present_name();
  return true;
}

void RecordingFile::replace(const std::function<void(int)>& fill) {
  if (state_ == State::unnamed || state_ == State::removed) throw Error("--max-size needs a plain file");
  std::string name = path_ + ".XXXXXX";
  Fd copy(mkostemp(name.data(), O_CLOEXEC));
  if (!copy) throw system_error("cannot create " + name);
  try {
    claim_or_throw(copy, name);
    if (state_ == State::named) fchmod(copy.get(), mode_);
    fill(copy.get());
    if (std::rename(name.c_str(), path_.c_str()) != 0) throw system_error("cannot replace " + path_);
  } catch (const Error&) {
    unlink(name.c_str());
    throw;
  }
  fd_ = std::move(copy);
}

void RecordingFile::settle() {
  const std::string name = fs::path(first_path_).filename();
  for (const std::string& wanted : {first_path_, name}) {
    if (is_at(wanted)) fchmod(fd_.get(), mode_);
    if (is_at(wanted) || move_to(create_numbered(wanted, mode_))) return;
  }
  if (state_ == State::removed && !move_to(create_temporary(name)))
    throw system_error("it was removed, and no copy could be made here or in a temporary folder");
}

void RecordingFile::close() {
  follow();
  if (state_ == State::named && !is_at(path_)) state_ = State::removed;
  if (state_ == State::rescued || state_ == State::removed) settle();
  const Fd file = std::move(fd_);
  if (std::exchange(state_, State::unnamed) == State::unnamed) return;
  if (fsync(file.get()) != 0 && errno != EINVAL) throw Error(errno_text());
  fsync(open_for_reading(fs::path(path_).parent_path()).get());  // Its name, where the folder may be read.
}

}  // namespace gpuwhy
