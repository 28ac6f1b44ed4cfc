#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/command.hpp"
#include "cli/locality.hpp"
#include "cli/package_command.hpp"
#include "cli/record_program.hpp"

namespace gpuwhy::cli {
namespace {

constexpr Nanos kShortestPeriod = 100 * kMillisecond;

/// The number at the front of `text`, and the rest.
std::pair<double, std::string> split_number(const std::string& text) {
  double value = -1;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  return {value, lower_case(trim(result.ptr))};
}

double parse_overhead(const std::string& text) {
  const auto [percent, unit] = split_number(text);
  if (percent > 0 && percent <= 100 && (unit.empty() || unit == "%")) return percent / 100;
  throw Error("'" + text + "' is not a percentage above 0 and up to 100");
}

uint64_t parse_size(const std::string& text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kSmallest = 100e3;
  const auto [number, unit] = split_number(text);
  const size_t prefix = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
  const std::string rest = prefix == std::string_view::npos ? unit : unit.substr(1);
  const double bytes = number * std::pow(rest == "ib" ? 1024 : 1000, static_cast<double>(prefix + 1));
  if ((rest.empty() || rest == "b" || rest == "ib") && bytes >= kSmallest && bytes < 1e18)
    return static_cast<uint64_t>(bytes);
  throw Error("'" + text + "' is not a size of at least 100kB, such as 500MB or 2GiB");
}

class Run : public Command {
 public:
  Description describe() const override {
    return {"run", "Record a program and its children, and say why the GPU was not busier",
            "gpuwhy run -o train.gpuwhy -- python train.py", kOwnFailure};
  }

  void declare(Options& options) override {
    options.text("-o,--output", "FILE", request_.output,
                 "Where to record, with %j for the job, %h the host, %r the rank and %p the PID; by default a new file "
                 "named after the program");
    options.flag("--force", request_.overwrite, "Overwrite FILE if it exists");
    options.value("--trace", "MODE", "auto (the default), full, or off for samples only",
                  [this](const std::string& name) { request_.options.trace = parse_trace_mode(name); });
    options.value("--overhead", "PERCENT", "How much auto may slow the program; 1 by default",
                  [this](const std::string& given) { request_.options.budget.overhead = parse_overhead(given); });
    options.time("--trace-first", opening_, "How much GPU work auto traces in full, after start-up; 10s by default");
    options.value("--trace-every", "TIME", "How often auto opens a window after that; 1m by default",
                  [this](const std::string& given) {
                    request_.options.budget.period = parse_time(given);
                    if (request_.options.budget.period < kShortestPeriod) throw Error("it must be at least 100ms");
                  });
    options.time("--trace-for", request_.options.budget.window,
                 "How long each window stays open; by default, as long as --overhead allows");
    options.value("--max-size", "SIZE",
                  "Bound the disk that the recording uses, such as 500MB; the newest data is kept",
                  [this](const std::string& given) { request_.options.max_bytes = parse_size(given); });
    options.flag("--graph-nodes", request_.options.budget.every_graph_launch,
                 "Trace every launch of a CUDA graph in the opening, with no pauses to time them untraced");
    options.flag("--no-source", request_.options.no_source, "Leave the text of source lines out of the recording");
    options.flag("--keep-arguments", request_.options.keep_arguments,
                 "Keep the values in command lines, but for those that look like secrets");
    options.time("--delay", delay_, "Start recording this late, such as 30s or 5m");
    options.time("--duration", request_.options.duration, "Give the verdict after this long; the program goes on");
    options.time("--interval", interval_, "Time between samples of the GPU; 100ms by default");
    options.flag("--bind", bind_, "Keep the program on the CPUs nearest to its GPU");
    options.text("--apply", "REMEDIES", remedies_, "Apply remedies of `gpuwhy try`, such as workers=8,autocast");
    options.program(request_.command);
  }

  int run() override {
    constexpr Nanos kShortestInterval = 5 * kMillisecond;
    if (interval_ && *interval_ < kShortestInterval) throw Error("--interval must be at least 5ms");
    if (request_.options.duration == 0) throw Error("--duration must be more than 0");
    if (request_.options.budget.window == 0) throw Error("--trace-for must be more than 0");
    request_.options.budget.opening = opening_.value_or(request_.options.budget.opening);
    request_.options.delay = delay_.value_or(0);
    request_.options.sample_period = interval_.value_or(request_.options.sample_period);
    if (remedies_ && !apply_remedies()) return kOwnFailure;
    if (bind_) request_.cpus = choose_near_cpus();
    return record_program(request_, print_verdict);
  }

 private:
  /// The package knows the remedies, and says how to change the environment that the program will inherit.
  bool apply_remedies() {
    const auto changes = ask_package_command("try", {"--environment=" + *remedies_});
    if (!changes) return false;
    for (const std::string_view change : split(*changes, std::string_view("\0", 1))) {
      const size_t equals = change.find('=');
      const std::string name(change.substr(0, equals));
      if (change == "--bind") {
        bind_ = true;
      } else if (equals == std::string_view::npos) {
        unsetenv(name.c_str());
      } else {
        setenv(name.c_str(), std::string(change.substr(equals + 1)).c_str(), 1);
      }
    }
    return true;
  }

  std::optional<std::string> remedies_;
  ProgramRecording request_;
  bool bind_ = false;
  std::optional<Nanos> delay_;
  std::optional<Nanos> interval_;
  std::optional<Nanos> opening_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace gpuwhy::cli
