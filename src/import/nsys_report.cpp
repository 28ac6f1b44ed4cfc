// Nsight Systems' own files, .nsys-rep and .qdrep. The format is private, so nsys is asked to export them.
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "import/importers.hpp"

namespace gpuwhy {
namespace {

/// Only its owner can enter it, since an export holds the environments of the traced processes.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_((environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR")) + "/gpuwhy-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw system_error("cannot create " + path_ + " for its export");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// Runs a program from the PATH to its end, with all its output in `log`. False where there is no such program.
bool run(std::vector<std::string> command, const std::string& log, int& status) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& argument) { return argument.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t pid = 0;
  const int failure = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  while (failure == 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return failure == 0;
}

bool is_nsys_report(Source& source) { return source.input.head().starts_with("NVIDIA Tegra Profiler Report"); }

Opened read_nsys_report(Source& source) {
  const TemporaryFolder folder;
  const std::string database = folder.file("export.sqlite");
  const std::string log = folder.file("output");
  const std::string report = std::filesystem::absolute(source.input.path());
  int status = 0;
  if (!source.input.is_plain_file() ||
      !run({"nsys", "export", "--type=sqlite", "--quiet=true", "--output=" + database, report}, log, status)) {
    throw Error(fmt::format(
        "it is in Nsight Systems' private format, {}. Export it, and give gpuwhy the .sqlite file: nsys export --type "
        "sqlite {}",
        source.input.is_plain_file() ? "and nsys is not on the PATH" : "and gzipped or piped", source.input.path()));
  }
  if (status != 0 || !std::filesystem::exists(database)) {
    constexpr size_t kLongestAnswer = 400;
    throw Error("`nsys export` failed on it, as it does when it is older than the nsys that recorded. It said: " +
                shorten(printable(trim(read_file(log).value_or(""))), kLongestAnswer));
  }
  Source exported(database, source.options);
  if (!kNsysExportImporter.recognises(exported))
    throw Error("its export has no trace of CUDA. Record with: nsys profile --trace=cuda,nvtx");
  Opened recording = kNsysExportImporter.read(exported);
  if (exported.damaged()) source.mark_cut();
  return recording;
}

}  // namespace

const Importer kNsysReportImporter{.recognises = is_nsys_report, .read = read_nsys_report};

}  // namespace gpuwhy
