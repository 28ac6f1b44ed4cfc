#include "present/diff.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "analyze/analyzer.hpp"
#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/loader.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/catalog/catalog.hpp"
#include "present/wording.hpp"

namespace gpuwhy::cli {
namespace {

// As diff(1) numbers them.
constexpr int kWorse = 1;
constexpr int kTrouble = 2;

/// The sign is required, since "0.05" could be meant either way.
double parse_percent(const std::string& text) {
  double percent = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc{} || trim(end) != "%" || !std::isfinite(percent) || percent < 0)
    throw Error("'" + text + "' is not a percentage such as 5%");
  return percent;
}

const PhaseChange& most_grown(const JobComparison& job) {
  return *std::ranges::max_element(
      job.phases, {}, [](const PhaseChange& phase) { return Reading(phase.compared_ns.difference()).value_or(0); });
}

class Diff : public Command {
 public:
  Description describe() const override {
    return {"diff", "Say what changed in each phase and step from one recording or trace to another",
            "gpuwhy diff main.gpuwhy branch.gpuwhy --fail-over 5%", kTrouble};
  }

  void declare(Options& options) override {
    options.argument("A", paths_[0], "The file from before the change");
    options.argument("B", paths_[1], "The file from after it");
    options.value("--fail-over", "PERCENT",
                  "Exit with status 1 if a step of B, or its whole job, takes this much longer, such as 5%",
                  [this](const std::string& given) { limit_ = parse_percent(given); });
    options.value("--fail-memory-over", "PERCENT", "Exit with status 1 if B's peak of memory is this much higher",
                  [this](const std::string& given) { memory_limit_ = parse_percent(given); });
    options.flag("--json", json_, "Write one JSON object");
    options.flag("--all", all_, "Show every GPU, kernel and copy, and not only what changed most");
    declare_part(options, part_);
    loader_.declare(options);
  }

  int run() override {
    const Diagnosed before = read(paths_[0]);
    const Diagnosed after = read(paths_[1]);
    const Comparison comparison = compare(before, after);
    print(json_ ? json_diff(before, after, comparison)
                : text_diff(before, after, comparison, style_for(STDOUT_FILENO), all_ ? Detail::all : Detail::screen));
    const int of_memory = memory_limit_ ? check_memory(comparison, *memory_limit_) : 0;
    return std::max(of_memory, limit_ ? check_time(comparison, after, *limit_) : 0);
  }

 private:
  // A cache hides much of a change in the live tensors, so those are compared where both files have them.
  static int check_memory(const Comparison& comparison, double limit) {
    if (std::ranges::count(comparison.findings_new, Cause::out_of_memory) > 0) {
      say("B ran out of memory, and A did not");
      return kWorse;
    }
    const bool by_tensors = comparison.framework_peak_bytes.relative().known();
    const Change& peak = by_tensors ? comparison.framework_peak_bytes : comparison.peak_allocated_bytes;
    if (!peak.relative() || (!by_tensors && comparison.peak_is_lower_bound))
      throw Error("--fail-memory-over cannot compare: it needs an exact peak in both files, as `gpuwhy run` records");
    if (*peak.relative() * 100 <= limit) return 0;
    say(fmt::format("B's peak of {} is {:.1f}% higher than A's, and the limit is {}%",
                    by_tensors ? "live tensors" : "allocations", *peak.relative() * 100, limit));
    return kWorse;
  }

  static int check_time(const Comparison& comparison, const Diagnosed& after, double limit) {
    if (comparison.obstacle) throw Error("--fail-over cannot compare. " + words_for(*comparison.obstacle));
    const Change time = comparison.time_ns();
    if (time.difference() * 100 <= limit * *time.before) return 0;
    const std::string where = comparison.job_decides()
                                  ? ", most of all in " + printable(most_grown(comparison.job).either().name)
                                  : " on " + device_name(after.recording, comparison.worst()->devices[1]);
    say(fmt::format("B takes {:.1f}% longer than A{}, and the limit is {}%", *time.relative() * 100, where, limit));
    return kWorse;
  }

  Diagnosed read(const std::string& path) const {
    Diagnosed side;
    try {
      side.recording = load_part(path, part_, loader_);
    } catch (const Error& error) {
      if (contains(error.what(), " " + path + ": ")) throw;
      throw Error(path + ": " + error.what());
    }
    if (side.recording.operations.empty() && side.recording.samples.empty() && side.recording.tensor_samples.empty())
      throw Error(path + " has neither GPU work nor samples to compare");
    side.diagnosis = diagnose(side.recording);
    return side;
  }

  std::array<std::string, 2> paths_;
  std::optional<double> limit_;
  std::optional<double> memory_limit_;
  bool json_ = false;
  bool all_ = false;
  Part part_;
  Loader loader_;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<Diff>(); }

}  // namespace gpuwhy::cli
