#include "cli/command.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "cli/terminal.hpp"
#include "nvprof/command/run.hpp"
#include "nvprof/import/nvprof.hpp"

namespace gpuwhy::cli {
namespace {

std::optional<nvprof::Profile> read_database(const std::string& path) {
  const LoadOptions options;
  Source source(path, options);
  try {
    if (is_nvprof(source)) {
      nvprof::Profile profile = read_nvprof_profile(source);
      if (source.damaged()) profile.warnings.emplace_back("The profile is invalid or incomplete");
      return profile;
    }
    if (!std::filesystem::is_regular_file(path)) throw Error("only nvprof's own databases can come through a pipe");
    return std::nullopt;
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
}

/// One for each process that used CUDA.
std::vector<nvprof::Profile> read_profiles(const std::string& path, bool with_sensors) {
  std::vector<nvprof::Profile> profiles;
  if (auto profile = read_database(path)) {
    profiles.push_back(std::move(*profile));
    return profiles;
  }
  const Recording recording = load(path);
  for (const ProcessId id : recording.processes.ids()) {
    nvprof::Profile profile = nvprof::to_profile(recording, id, with_sensors);
    if (profile.work.empty() && profile.calls.empty()) continue;
    if (std::ranges::count(recording.traced.rows(), id, &Traced::process) > 1) {
      profile.warnings.emplace_back("Only parts of this run were traced.");
    }
    profiles.push_back(std::move(profile));
  }
  if (profiles.empty()) throw Error(path + " holds no trace");
  return profiles;
}

int present_file(const NvprofRequest& request, NvprofOutput& output) {
  std::vector<nvprof::Profile> profiles;
  try {
    profiles = read_profiles(*request.import_path, request.sensors);
  } catch (const Error& error) {
    throw NvprofError(error.what(), NvprofError::unreadable);
  }
  for (nvprof::Profile& profile : profiles) {
    const auto pid = profiles.size() > 1 ? std::optional(profile.pid) : std::nullopt;
    output.present(std::move(profile), pid);
  }
  return output.failed() ? NvprofError::internal : 0;
}

int fail(const std::string& message, NvprofError::Status status) {
  write_all(STDERR_FILENO, "======== Error: " + printable(message) + "\n");
  if (status == NvprofError::usage)
    write_all(STDERR_FILENO, "======== Use \"nvprof --help\" to get more information.\n");
  return status;
}

class Nvprof : public Command {
 public:
  Description describe() const override {
    return {.name = "nvprof",
            .summary = "Take nvprof's flags and print its tables, on today's GPUs",
            .example = "gpuwhy nvprof --print-gpu-trace ./saxpy",
            .by_link = true};
  }

  void declare(Options& options) override { options.unparsed(words_); }

  int run() override {
    try {
      const NvprofRequest request = parse_nvprof_request(words_);
      if (request.help || request.version) {
        print(request.help ? nvprof_help() : "nvprof: gpuwhy " GPUWHY_VERSION ", with the tables of nvprof 12.9\n");
        return 0;
      }
      NvprofOutput output(request);
      return request.import_path ? present_file(request, output) : run_under_nvprof(request, output);
    } catch (const NvprofError& error) {
      return fail(error.what(), error.status);
    } catch (const Error& error) {
      return fail(error.what(), NvprofError::internal);
    }
  }

 private:
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> nvprof_command() { return std::make_unique<Nvprof>(); }

}  // namespace gpuwhy::cli
