#include "base/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/error.hpp"

namespace gpuwhy {

namespace fs = std::filesystem;

Fd open_for_writing(const std::string& path, int flags, mode_t mode) {
  std::error_code ignored;  // A pipe that we could also read would never report that its reader has left.
  return Fd(open(path.c_str(), (fs::is_other(path, ignored) ? O_WRONLY : O_RDWR) | O_CLOEXEC | flags, mode));
}

bool claim(const Fd& file) {
  struct stat status{};
  return fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || flock(file.get(), LOCK_EX | LOCK_NB) == 0 ||
         errno != EWOULDBLOCK;
}

void claim_or_throw(const Fd& file, const std::string& path) {
  if (!claim(file)) throw Error("another gpuwhy is still writing " + path + ": name another file");
}

std::string numbered(const std::string& path, int number) {
  fs::path name = path;
  return number == 1
             ? name
             : name.replace_filename(fmt::format("{}-{}{}", name.stem().string(), number, name.extension().string()));
}

// O_EXCL settles a race, on NFS too.
std::optional<NewFile> create_numbered(const std::string& wanted, mode_t mode) {
  for (int number = 1;; ++number) {
    std::string path = numbered(wanted, number);
    Fd fd = open_for_writing(path, O_CREAT | O_EXCL, mode);
    if (!fd && errno != EEXIST) return std::nullopt;
    if (fd && claim(fd)) return NewFile{std::move(fd), std::move(path)};
  }
}

std::optional<NewFile> create_temporary(const std::string& name) {
  for (const std::string& folder : {environment("TMPDIR"), std::string("/tmp")}) {
    if (folder.empty()) continue;
    if (auto file = create_numbered(folder + "/" + name, S_IRUSR | S_IWUSR)) return file;
  }
  return std::nullopt;
}

}  // namespace gpuwhy
