// `gpuwhy fleet` belongs to the Python package, which has Dask. It leaves the analysis to the two hidden commands here.
#include <fmt/core.h>

#include <filesystem>
#include <iostream>

#include "cli/package_command.hpp"
#include "cli/summary_line.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/job_json.hpp"

namespace gpuwhy::cli {
namespace {

/// Bounds a summary at about 130 kB, and still covers several steps of the largest models.
constexpr size_t kCollectivesPerSummary = 2048;

constexpr const char* kExample = "gpuwhy fleet /shared/recordings";

class Fleet : public Command {
 public:
  Description describe() const override {
    return {"fleet", "Rank the jobs and causes in many recordings by the GPU-hours that they lose", kExample};
  }
  void declare(Options& options) override { options.unparsed(arguments_); }
  int run() override { become_package_command("fleet", arguments_); }

 private:
  std::vector<std::string> arguments_;
};

/// Equal for files that may be of one job. Ranks with no job's id are taken for one where they share a folder.
std::string group_of(const job::Summary& summary) {
  if (summary.ranks.empty()) return summary.path;
  const std::string folder = std::filesystem::path(summary.path).parent_path();
  return fmt::format("{} {}", summary.world_size, summary.job.empty() ? folder : summary.job);
}

class Summarize : public Command {
 public:
  Description describe() const override {
    return {.name = "fleet-summarize",
            .summary = "Used by `gpuwhy fleet`: write the version, and a file's group and summary",
            .example = kExample,
            .hidden = true};
  }
  void declare(Options& options) override { options.argument("FILE", path_, "The file to summarize"); }

  int run() override {
    const job::Summary summary = *diagnose_file(path_, {}, {}, kCollectivesPerSummary).diagnosis.summary;
    print(fmt::format("gpuwhy " GPUWHY_VERSION "\n{:x}\n{}", std::hash<std::string>()(group_of(summary)),
                      encode_summary(summary)));
    return 0;
  }

 private:
  std::string path_;
};

class Combine : public Command {
 public:
  Description describe() const override {
    return {.name = "fleet-combine",
            .summary = "Used by `gpuwhy fleet`: read summaries, and write a report on each run",
            .example = kExample,
            .hidden = true};
  }
  void declare(Options&) override {}

  int run() override {
    std::ios::sync_with_stdio(false);
    std::vector<job::Summary> summaries;
    for (std::string line; std::getline(std::cin, line);) summaries.push_back(decode_summary(line));
    for (auto& files : job::split_runs(std::move(summaries)))
      print(json_report(job::diagnose_job(std::move(files)), {}, -1));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> fleet_command() { return std::make_unique<Fleet>(); }
std::unique_ptr<Command> fleet_summarize_command() { return std::make_unique<Summarize>(); }
std::unique_ptr<Command> fleet_combine_command() { return std::make_unique<Combine>(); }

}  // namespace gpuwhy::cli
