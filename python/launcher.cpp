// The `gpuwhy` command of a wheel: it replaces itself with the executable in the package.
//
// A Python script would not do. The interpreter ignores SIGPIPE and SIGXFSZ as it starts, which hides what the program
// should inherit, and it obeys PYTHONHOME and PYTHONPATH, which are meant for the program. Nor can the executable
// itself be the command: its libraries are bundled with the package, and auditwheel would put a Python script in its
// place. So this needs only libc.
#include <glob.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <span>
#include <utility>

namespace {

/// Where installers put packages, seen from the folder in which they put commands.
constexpr const char* kPackageFolders[] = {
    "../lib/python3*/site-packages",    // A virtual environment, conda, --user and --prefix
    "../lib64/python3*/site-packages",  // The system's Python on Red Hat and SUSE
    "../lib/python3*/dist-packages",    // The system's Python on Debian and Ubuntu, and a Debian package
    "../site-packages",                 // Bazel
    "..",                               // --target
    "../..",                            // The unpacked wheel, into which uv may link
};

constexpr int kOwnFailure = 125;

using Path = std::array<char, 2 * PATH_MAX>;

/// Each Python under one prefix can have the package. The last to be installed wrote this command, and so is the one.
bool find_executable(const char* folder, const char* packages, Path& found) {
  Path pattern{};
  size_t length = 0;
  for (const char* at = folder; *at != '\0'; ++at) {
    if (std::strchr("*?[\\", *at) != nullptr) pattern[length++] = '\\';
    pattern[length++] = *at;
  }
  std::snprintf(&pattern[length], pattern.size() - length, "/%s/gpuwhy/bin/gpuwhy", packages);
  glob_t matches{};
  if (glob(pattern.data(), 0, nullptr, &matches) != 0) return false;
  std::pair<time_t, long> newest;
  for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc)) {
    struct stat status{};
    stat(match, &status);
    if (const std::pair changed(status.st_ctim.tv_sec, status.st_ctim.tv_nsec); changed >= newest) {
      newest = changed;
      std::snprintf(found.data(), found.size(), "%s", match);
    }
  }
  globfree(&matches);
  return true;
}

}  // namespace

int main(int, char** argv) {
  std::array<char, PATH_MAX> folder{};
  if (readlink("/proc/self/exe", folder.data(), folder.size() - 1) < 0) {
    std::perror("gpuwhy: cannot read /proc/self/exe");
    return kOwnFailure;
  }
  *std::strrchr(folder.data(), '/') = '\0';

  // The path by which this was started, which the executable needs to find the package's other commands.
  argv[0] = reinterpret_cast<char*>(getauxval(AT_EXECFN));
  for (const char* packages : kPackageFolders) {
    Path path{};
    if (!find_executable(folder.data(), packages, path)) continue;
    execv(path.data(), argv);
    std::fprintf(stderr, "gpuwhy: cannot run %s: %s\n", path.data(), std::strerror(errno));
    return kOwnFailure;
  }
  std::fprintf(stderr,
               "gpuwhy: the package is not in %s/%s. Link to this command in place of copying it, or run bin/gpuwhy "
               "in the package's own folder.\n",
               folder.data(), kPackageFolders[0]);
  return kOwnFailure;
}
