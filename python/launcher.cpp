// The `gpuwhy` command of a wheel: it replaces itself with the executable in the package.
//
// A Python script would not do. The interpreter ignores SIGPIPE and SIGXFSZ as it starts, which hides what the program
// should inherit, and it obeys PYTHONHOME and PYTHONPATH, which are meant for the program. Nor can the executable
// itself be the command: its libraries are bundled with the package, and auditwheel would put a Python script in its
// place. So this needs only libc.
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

namespace {

/// Where installers put packages, seen from the folder in which they put commands.
constexpr const char* kPackageFolders[] = {
    "../lib/" GPUWHY_PYTHON "/site-packages",    // A virtual environment, conda, --user and --prefix
    "../lib64/" GPUWHY_PYTHON "/site-packages",  // The system's Python on Red Hat and SUSE
    "../lib/" GPUWHY_PYTHON "/dist-packages",    // The system's Python on Debian and Ubuntu
    "../lib/python3/dist-packages",              // A Debian package
    "../site-packages",                          // Bazel
    "..",                                        // --target
    "../..",                                     // The unpacked wheel, into which uv may link
};

constexpr int kOwnFailure = 125;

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
    std::array<char, 2 * PATH_MAX> path{};
    std::snprintf(path.data(), path.size(), "%s/%s/gpuwhy/bin/gpuwhy", folder.data(), packages);
    execv(path.data(), argv);
    if (errno == ENOENT || errno == ENOTDIR) continue;
    std::fprintf(stderr, "gpuwhy: cannot run %s: %s\n", path.data(), std::strerror(errno));
    return kOwnFailure;
  }
  std::fprintf(stderr,
               "gpuwhy: the package is not in %s/%s. Link to this command in place of copying it, or run bin/gpuwhy "
               "in the package's own folder.\n",
               folder.data(), kPackageFolders[0]);
  return kOwnFailure;
}
