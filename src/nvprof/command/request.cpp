#include "nvprof/command/request.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/os.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuwhy::cli {
namespace {

using Request = NvprofRequest;
using Value = const std::string&;

struct Option {
  std::string_view letter;
  std::string_view name;
  std::string_view value;  ///< Its placeholder; with bars, the only values allowed. Empty for a flag.
  std::string_view help;
  void (*take)(Request&, Value);
};

size_t position(std::string_view word, std::string_view choices) {
  const std::vector<std::string_view> all = split(choices, "|");
  return static_cast<size_t>(std::ranges::find(all, word) - all.begin());
}

void take_devices(Request& request, Value list) {
  request.devices.reset();
  if (list == "all") return;
  request.devices.emplace();
  for (const std::string_view word : split(list, ",")) {
    const auto device = parse_integer<uint32_t>(word);
    if (!device) throw Error("it takes \"all\", or device numbers with commas between them");
    request.devices->push_back(*device);
  }
}

void take_timeout(Request& request, Value seconds) {
  request.timeout = parse_time(seconds);
  if (request.timeout == 0) throw Error("it must be more than 0");
}

void take_traced(Request& request, Value list) {
  const std::vector<std::string_view> words = split(list, ",");
  const auto gpu = std::ranges::count(words, "gpu");
  const auto api = std::ranges::count(words, "api");
  if (gpu + api != std::ssize(words)) throw Error("it takes gpu, api or gpu,api");
  request.work = gpu > 0;
  request.runtime_calls = request.driver_calls = api > 0;
}

void take_apis(Request& request, Value which) {
  request.runtime_calls = which == "runtime" || which == "all";
  request.driver_calls = which == "driver" || which == "all";
}

void take_log(Request& request, Value pattern) {
  if (pattern != "%1" && pattern != "%2") expand_pattern(pattern, 0);
  request.log_pattern = pattern;
}

void take_export(Request& request, Value pattern) {
  expand_pattern(pattern, 0);
  request.export_pattern = pattern;
}

/// In the order of `TimeUnit`.
constexpr std::string_view kUnits = "ns|us|ms|s|col|auto";

constexpr Option kOptions[] = {
    {"-s", "--print-summary", "", "Sum up GPU activities, API calls and NVTX ranges: the default, unless -o is given",
     [](Request& r, Value) { r.print.gpu_summary = r.print.api_summary = true; }},
    {"", "--print-gpu-summary", "", "Sum up kernels, copies and memsets",
     [](Request& r, Value) { r.print.gpu_summary = true; }},
    {"", "--print-api-summary", "", "Sum up runtime and driver calls",
     [](Request& r, Value) { r.print.api_summary = true; }},
    {"", "--print-summary-per-gpu", "", "Sum up each GPU's activities",
     [](Request& r, Value) { r.print.per_gpu = true; }},
    {"", "--print-gpu-trace", "", "List every kernel, copy and memset",
     [](Request& r, Value) { r.print.gpu_trace = true; }},
    {"", "--print-api-trace", "", "List every call and NVTX marker",
     [](Request& r, Value) { r.print.api_trace = true; }},
    {"", "--csv", "", "Write tables as comma-separated values", [](Request& r, Value) { r.print.csv = true; }},
    {"-u", "--normalized-time-unit", kUnits, "One unit of time for all, for each column, or for each value (auto)",
     [](Request& r, Value v) { r.print.unit = static_cast<nvprof::TimeUnit>(position(v, kUnits)); }},
    {"", "--demangling", "on|off", "Show C++ names as they are written (on)",
     [](Request& r, Value v) { r.print.demangle = v == "on"; }},
    {"-o", "--export-profile", "file", "Write nvprof's database, which -i and `gpuwhy report` read", take_export},
    {"-i", "--import-profile", "file", "Read a database, or any trace that gpuwhy knows, and run nothing",
     [](Request& r, Value v) { r.import_path = v; }},
    {"-f", "--force-overwrite", "", "Let -o replace a file", [](Request& r, Value) { r.overwrite = true; }},
    {"", "--log-file", "file", "Print to this file; %1 is standard output, and %2 standard error (the default)",
     take_log},
    {"", "--quiet", "", "Print nothing but errors", [](Request& r, Value) { r.quiet = true; }},
    {"", "--profile-from-start", "on|off", "With off, profile only from cudaProfilerStart to cudaProfilerStop",
     [](Request& r, Value v) { r.from_start = v == "on"; }},
    {"", "--profile-child-processes", "", "Also profile the processes that the application starts",
     [](Request& r, Value) { r.children = true; }},
    {"", "--devices", "ids", "Only the activities of these CUDA devices, such as 0,2 (all)", take_devices},
    {"-t", "--timeout", "seconds", "Stop the application this long after it initializes CUDA", take_timeout},
    {"", "--trace", "gpu,api", "Keep GPU activities, API calls or both", take_traced},
    {"", "--profile-api-trace", "none|runtime|driver|all", "Keep the calls of these APIs (all)", take_apis},
    {"", "--system-profiling", "on|off", "Also show clocks, temperature and power (off)",
     [](Request& r, Value v) { r.sensors = v == "on"; }},
    {"", "--unified-memory-profiling", "per-process-device|off",
     "Show migrations of unified memory (per-process-device)", [](Request& r, Value v) { r.paging = v != "off"; }},
    {"", "--keep-arguments", "", "Keep the values in command lines, but for those that look like secrets",
     [](Request& r, Value) { r.keep_arguments = true; }},
    {"-h", "--help", "", "Print this help", [](Request& r, Value) { r.help = true; }},
    {"-V", "--version", "", "Print the version", [](Request& r, Value) { r.version = true; }},
};

constexpr std::string_view kCounterOptions =
    "-m --metrics -e --events -a --source-level-analysis --analysis-metrics --query-events --query-metrics --kernels "
    "--aggregate-mode --event-collection-mode --replay-mode --pc-sampling-period --continuous-sampling-interval "
    "--skip-kernel-replay-save-restore";

/// These take a value, and ask for something that gpuwhy does not do. Scripts that pass them still run.
constexpr std::string_view kIgnoredOptions =
    "--annotate-mpi --concurrent-kernels --context-name --cpu-profiling --cpu-thread-tracing "
    "--kernel-latency-timestamps --openacc-profiling --openacc-summary-mode --openmp-profiling --process-name "
    "--stream-name";

/// These take a value, and ask for something that is always so, or for room that gpuwhy does not need.
constexpr std::string_view kNeedlessOptions =
    "--device-buffer-size --device-cdp-buffer-size --profiling-semaphore-pool-size --track-memory-allocations";

constexpr std::string_view kUnsupportedOptions =
    "--profile-all-processes --dependency-analysis --print-dependency-analysis-trace --print-nvlink-topology "
    "--print-pci-topology --print-openacc-constructs --print-openacc-summary --print-openacc-trace "
    "--print-openmp-summary";

const Option* find_option(const std::string& name) {
  const auto* const found = std::ranges::find_if(
      kOptions, [&](const Option& option) { return option.name == name || option.letter == name; });
  return found != std::end(kOptions) ? found : nullptr;
}

bool is_among(std::string_view name, std::string_view names) { return std::ranges::count(split(names, " "), name) > 0; }

NvprofError misuse(const std::string& message) { return {message, NvprofError::usage}; }

class Parser {
 public:
  explicit Parser(const std::vector<std::string>& words) : next_(words.begin()), end_(words.end()) {}

  Request parse() && {
    while (next_ != end_ && next_->starts_with('-') && *next_++ != "--") take_word(next_[-1]);
    request_.command.assign(next_, end_);
    return std::move(request_);
  }

 private:
  /// Letters can share a dash, as in `-fo out.nvvp`, where only the last takes a value.
  void take_word(const std::string& word) {
    size_t last = 1;
    for (; last + 1 < word.size(); ++last) {
      const Option* option = find_option({'-', word[last]});
      if (option == nullptr || !option->value.empty()) return take_option(word);
      option->take(request_, {});
    }
    take_option("-" + word.substr(last));
  }

  void take_option(const std::string& word) {
    const size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    const std::string name = word.substr(0, equals);
    const auto value = [&] {
      if (equals == std::string::npos && next_ == end_) throw misuse("Missing argument for option : " + name);
      return equals != std::string::npos ? word.substr(equals + 1) : *next_++;
    };
    const Option* option = find_option(name);
    if (option != nullptr && (!option->value.empty() || name == word)) {
      apply(*option, option->value.empty() ? name : value());
    } else if (is_among(name, kCounterOptions)) {
      throw misuse(name + " concerns hardware counters, which gpuwhy does not collect. Use Nsight Compute (ncu).");
    } else if (is_among(name, kUnsupportedOptions)) {
      throw misuse("gpuwhy does not support " + name + ".");
    } else if (is_among(name, kNeedlessOptions)) {
      value();
    } else if (is_among(name, kIgnoredOptions) || name.starts_with("--cpu-profiling-")) {
      const std::string given = value();
      if (given != (name == "--concurrent-kernels" ? "on" : "off")) request_.ignored.push_back(name + " " + given);
    } else {
      throw misuse("Encountered invalid option : " + word);
    }
  }

  void apply(const Option& option, const std::string& value) {
    try {
      if (contains(option.value, "|") && std::ranges::count(split(option.value, "|"), value) == 0) {
        throw Error(fmt::format("it takes {}", option.value));
      }
      if (value.find_first_not_of(',') == std::string::npos) throw Error("it needs a value");
      option.take(request_, value);
    } catch (const Error& error) {
      throw misuse(fmt::format("Encountered invalid option : {} ({}: {})", value, option.name, error.what()));
    }
  }

  std::vector<std::string>::const_iterator next_, end_;
  Request request_;
};

void check(const Request& request) {
  const nvprof::PrintOptions& print = request.print;
  if ((print.gpu_trace || print.api_trace) && (print.gpu_summary || print.api_summary || print.per_gpu)) {
    throw misuse("Use either the print summary options or the print trace options.");
  }
  if (request.import_path) {
    if (!request.command.empty()) throw misuse("Cannot run an application and import a profile at the same time.");
    if (request.export_pattern) throw misuse("Can't export profile while importing a profile.");
    return;
  }
  if (request.command.empty()) throw NvprofError("no application specified.", NvprofError::no_application);
  const auto need_pid = [&](const std::string& pattern, std::string_view file, std::string_view option) {
    if (!request.children || pattern == "%1" || pattern == "%2" || names_each_process(pattern)) return;
    throw misuse(fmt::format(R"(You are profiling multiple processes. Add "%p" to the {} file name )"
                             R"(to make it unique for each process. See the "{}" option.)",
                             file, option));
  };
  if (request.export_pattern) need_pid(*request.export_pattern, "output", "--export-profile");
  need_pid(request.log_pattern, "log", "--log-file");
}

}  // namespace

NvprofRequest parse_nvprof_request(const std::vector<std::string>& words) {
  Request request = Parser(words).parse();
  if (request.help || request.version) return request;
  check(request);
  if (!request.prints() && (!request.export_pattern || request.print.per_gpu)) {
    request.print.gpu_summary = request.print.api_summary = true;
  }
  return request;
}

std::string nvprof_help() {
  std::string help =
      "Runs a CUDA program, or reads a file, and prints what nvprof would: on today's GPUs, to standard error.\n"
      "Usage: nvprof [options] [application] [application-arguments]\n\nOptions:\n";
  for (const Option& option : kOptions) {
    help += fmt::format("  {:2}{} {}{}\n        {}\n", option.letter, option.letter.empty() ? ' ' : ',', option.name,
                        option.value.empty() ? "" : fmt::format(" <{}>", option.value), option.help);
  }
  return help +
         "\nIn the names of -o and --log-file, %p is the process's id, %h the host's name, %q{NAME} the value of an\n"
         "environment variable, and %% a percent sign. For --metrics and --events, use Nsight Compute.\n\n"
         "Example: gpuwhy nvprof --print-gpu-trace ./saxpy\n";
}

std::string expand_pattern(std::string_view pattern, int32_t pid) {
  std::string name;
  for (size_t at = 0; (at = pattern.find('%')) != std::string_view::npos;) {
    name += pattern.substr(0, at);
    pattern.remove_prefix(at);
    size_t length = 2;
    if (pattern.starts_with("%q{") && contains(pattern, "}")) {
      length = pattern.find('}') + 1;
      const std::string variable(pattern.substr(3, length - 4));
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr) throw Error("cannot find environment variable \"" + variable + "\"");
      name += value;
    } else if (starts_with_any(pattern, {"%p", "%h", "%%"})) {
      name += pattern[1] == 'p' ? std::to_string(pid) : pattern[1] == 'h' ? host_name() : "%";
    } else {
      throw Error("only p, h, q{NAME} or another % may follow a %");
    }
    pattern.remove_prefix(length);
  }
  return name.append(pattern);
}

}  // namespace gpuwhy::cli
