#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/record_program.hpp"

namespace gpuwhy::cli {
namespace {

class Run : public Command {
 public:
  Description describe() const override {
    return {"run", "Record a program and its children, and say why the GPU was not busier",
            "gpuwhy run -o train.gpuwhy -- python train.py", kOwnFailure};
  }

  void declare(Options& options) override {
    options.text("-o,--output", "FILE", request_.output,
                 "Where to record; by default a new file named after the program");
    options.flag("--force", request_.overwrite, "Overwrite FILE if it exists");
    options.value("--trace", "MODE", "auto (the default), full, or off for samples only",
                  [this](const std::string& name) { request_.options.trace = parse_trace_mode(name); });
    options.flag("--graph-nodes", request_.options.graph_nodes,
                 "Trace the kernels inside CUDA graphs, which slows them");
    options.time("--delay", delay_, "Start recording this late, such as 30s or 5m");
    options.time("--duration", request_.options.duration, "Give the verdict after this long; the program goes on");
    options.time("--interval", interval_, "Time between samples of the GPU; 100ms by default");
    options.program(request_.command);
  }

  int run() override {
    constexpr Nanos kShortestInterval = 5 * kMillisecond;
    if (interval_ && *interval_ < kShortestInterval) throw Error("--interval must be at least 5ms");
    if (request_.options.duration == 0) throw Error("--duration must be more than 0");
    request_.options.delay = delay_.value_or(0);
    request_.options.sample_period = interval_.value_or(request_.options.sample_period);
    return record_program(request_, print_verdict);
  }

 private:
  ProgramRecording request_;
  std::optional<Nanos> delay_;
  std::optional<Nanos> interval_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace gpuwhy::cli
