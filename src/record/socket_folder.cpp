#include "record/socket_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "model/types.hpp"

namespace gpuwhy {
namespace {

constexpr const char* kSocket = "socket";
constexpr const char* kLentTracer = "libgpuwhy_trace.so";

/// The program starts only after the search, and a shared /tmp can be vast.
constexpr Nanos kLongestSearch = 200 * kMillisecond;

/// A lock holds in every namespace of one kernel, but not across machines that share a disk. So the name says which
/// kernel. Empty where that is unknown.
std::string kernel_prefix() {
  constexpr size_t kDigits = 8;
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return boot.size() < kDigits ? "" : "gpuwhy-" + boot.substr(0, kDigits) + "-";
}

// A recorder locks its folder before it makes the socket, so a folder with a socket and no lock has lost its recorder.
void clear_if_stale(int parent, const char* name) {
  const Fd folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!folder || fstat(folder.get(), &status) != 0 || status.st_uid != geteuid()) return;
  if (fstatat(folder.get(), kSocket, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISSOCK(status.st_mode)) return;
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0) return;
  for (const char* file : {kLentTracer, kSocket}) unlinkat(folder.get(), file, 0);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void clear_stale_folders(const std::string& parent) {
  const std::string prefix = kernel_prefix();
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(parent.c_str()), closedir);
  if (prefix.empty() || !listing) return;
  const Nanos deadline = monotonic_ns() + kLongestSearch;
  for (const dirent* entry = nullptr; monotonic_ns() < deadline && (entry = readdir(listing.get())) != nullptr;) {
    if (std::string_view(entry->d_name).starts_with(prefix)) clear_if_stale(dirfd(listing.get()), entry->d_name);
  }
}

std::string make_folder() {
  const std::string prefix = kernel_prefix();
  for (const std::string& parent : {environment("TMPDIR"), std::string("/tmp"), std::string("/dev/shm")}) {
    std::string folder = parent + "/" + (prefix.empty() ? "gpuwhy-" : prefix) + "XXXXXX";
    const bool fits = (folder + "/" + kSocket).size() < sizeof(sockaddr_un::sun_path);
    if (!parent.starts_with('/') || !fits || mkdtemp(folder.data()) == nullptr) continue;
    clear_stale_folders(parent);
    return folder;
  }
  throw system_error("cannot make a folder for the tracer's socket in $TMPDIR, /tmp or /dev/shm");
}

}  // namespace

SocketFolder::SocketFolder()
    : path_(make_folder()), lock_(open_for_reading(path_)), socket_path_(path_ + "/" + kSocket) {
  flock(lock_.get(), LOCK_EX | LOCK_NB);  // Where the file system has no locks, nobody else gets one either.
}

// The folder stays its owner's alone to change, so nothing in it can be exchanged for a link.
void SocketFolder::admit(uid_t user) {
  if (admitted_.value_or(user) != user) throw Error("it belongs to another user than the job's other processes");
  if (fchmodat(lock_.get(), kSocket, S_IRUSR | S_IWUSR, 0) != 0 ||
      fchownat(lock_.get(), kSocket, user, static_cast<gid_t>(-1), AT_SYMLINK_NOFOLLOW) != 0 ||
      fchmod(lock_.get(), S_IRWXU | S_IXGRP | S_IXOTH) != 0)
    throw system_error("its user cannot be let into " + path_);
  admitted_ = user;
}

std::string SocketFolder::lend(const std::string& tracer) {
  namespace fs = std::filesystem;
  const std::string copy = path_ + "/" + kLentTracer;
  std::error_code error;
  fs::copy_file(tracer, copy, fs::copy_options::skip_existing, error);
  if (!error) fs::permissions(copy, fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read, error);
  if (error) throw system_error("the tracer cannot be copied to " + path_, error.value());
  return copy;
}

SocketFolder::~SocketFolder() {
  for (const char* file : {kLentTracer, kSocket}) unlinkat(lock_.get(), file, 0);
  rmdir(path_.c_str());
}

}  // namespace gpuwhy
