// Makes up the recording of a training loop, the same on every run: synthesize OUT [SETTING=VALUE]...
//
// Each step prepares a batch for `prepare_ms` with the GPU idle, uploads it, launches `kernels` kernels and waits for
// them. The settings are `steps`, `kernels`, `gpus` (each with its own process), `traced` and `untraced` (numbers of
// steps, in turn), `interval_us` (between samples), `stall_step` (one that prepares for a second more), `xid` (a fault
// in mid-run), `text` (put into every name) and `page_bytes` (write a page of at
// most that size, and no recording).
#include <fmt/core.h>

#include <cstdio>
#include <fstream>
#include <functional>
#include <random>
#include <span>

#include "analyze/analyzer.hpp"
#include "format/writer.hpp"
#include "model/interner.hpp"
#include "present/html.hpp"

namespace {

using namespace gpuwhy;  // NOLINT(google-build-using-namespace)

using Settings = std::map<std::string, std::string>;

constexpr Nanos kBegin = 100 * kSecond;
constexpr size_t kKernelNames = 40;

/// One process on one GPU.
class Loop {
 public:
  Loop(Recording& recording, Interner& ids, const Settings& settings, int gpu)
      : recording_(recording), ids_(ids), settings_(settings), random_(gpu), thread_(1000 + gpu) {
    device_ = recording.devices.add({.index = gpu, .name = named("Made-up GPU"), .memory_bytes = 0x1p36});
    process_ = recording.processes.add({.pid = 1000 + gpu,
                                        .command = named("python train.py"),
                                        .opened_gpu = true,
                                        .tracer_worked = number("traced") > 0,
                                        .allocations_complete = true});
    stream_ = ids.stream(process_, device_, 1, 7);
    for (size_t i = 0; i < kKernelNames; ++i) names_.push_back(named(fmt::format("layer_{}", i)));
    names_[0] = recording.strings.intern("_ZN2at6native13reduce_kernelILi512ENS0_8ReduceOpIfEEEEvT0_");
  }

  /// Calls `flush` about once a second, as the recorder does.
  void run(const std::function<void()>& flush) {
    const int steps = number("steps");
    const auto in_window = [&](Nanos step) {
      return step % (number("traced") + number("untraced")) < number("traced");
    };
    recording_.allocations.push_back({kBegin, 0x1000, 3ULL << 30U, 0, {}, process_, device_, MemoryKind::device});
    const Nanos interval = number("interval_us") * kMicrosecond;
    for (Nanos step = 0, since = kBegin, flushed = kBegin / kSecond, next_sample = kBegin; step < steps; ++step) {
      traced_ = in_window(step);
      const bool stalls = step == number("stall_step");
      if (stalls) now_ += kSecond;
      run_step();
      if (step == steps / 2 && number("xid") > 0) add_xid();
      if (traced_ && (step + 1 == steps || !in_window(step + 1))) recording_.traced.add({since, now_, process_});
      if (!traced_) since = now_;
      for (; next_sample < now_; next_sample += interval) add_sample(next_sample, stalls);
      if (std::exchange(flushed, now_ / kSecond) != now_ / kSecond) flush();
    }
  }

 private:
  int number(const char* name) const { return std::stoi(settings_.at(name)); }
  StringId named(const std::string& name) { return recording_.strings.intern(name + settings_.at("text")); }

  /// Times are as noisy as real ones, since that decides the size of a page.
  Nanos about(Nanos usual) {
    return static_cast<Nanos>(static_cast<double>(usual) * std::lognormal_distribution(0.0, 0.15)(random_));
  }

  StackId frame(const char* function, uint32_t line, const char* source, StackId caller = {}) {
    const Frame row{named(function), named("/home/user/train.py"), line, {}, named(source), Language::python, true};
    return ids_.stack(ids_.frame(row), caller);
  }

  void call(const char* name, CallKind kind, Nanos length) {
    if (traced_)
      recording_.calls.push_back(
          {now_, now_ + length, ++calls_, recording_.strings.intern(name), process_, thread_, 0, kind});
    now_ += length;
  }

  void work(Operation operation, Nanos length) {
    operation.start = std::max(now_ + about(2 * kMicrosecond), free_ + about(kMicrosecond));
    operation.end = free_ = operation.start + length;
    operation.correlation = calls_;
    operation.stream = stream_;
    operation.process = process_;
    operation.device = device_;
    if (traced_) recording_.operations.push_back(operation);
  }

  /// Closes a phase of the step: a range, with samples of one stack.
  void phase(const char* name, StackId stack) {
    recording_.ranges.push_back({phase_start_, now_, named(name), {}, process_, thread_});
    for (; sampled_ < now_; sampled_ += (traced_ ? 2 : 50) * kMillisecond)
      recording_.host_samples.push_back({sampled_, process_, thread_, stack, 0, ThreadState::running});
    phase_start_ = now_;
  }

  void run_step() {
    now_ += number("prepare_ms") * kMillisecond;
    phase("prepare", frame("augment", 12, "image = blur(image)", frame("main", 30, "batch = augment(batch)")));
    call("cudaMemcpyAsync", CallKind::copy_async, about(8 * kMicrosecond));
    work({.bytes = 0x1p24,
          .kind = OperationKind::copy,
          .direction = Direction::to_device,
          .source = MemoryKind::pinned,
          .destination = MemoryKind::device},
         about(400 * kMicrosecond));
    const ShapeId shape = ids_.shape({2048, 4, 1, 256, 1, 1, 32});
    const auto kernels = static_cast<size_t>(number("kernels"));
    for (size_t i = 0; i < kernels; ++i) {
      now_ += about(6 * kMicrosecond);
      call("cudaLaunchKernel", CallKind::launch, about(4 * kMicrosecond));
      const size_t layer = i % kKernelNames;
      const Nanos usual =
          10 * kMillisecond / static_cast<Nanos>(kernels) * static_cast<Nanos>(layer == 0 ? 8 : 1 + (layer % 3)) / 2;
      work({.name = names_[layer], .shape = shape}, about(std::max(usual, 2 * kMicrosecond)));
    }
    call("cudaDeviceSynchronize", CallKind::sync_device, std::max<Nanos>(free_ - now_, 0) + about(5 * kMicrosecond));
    phase("train", frame("main", 31, "loss = model(batch).item()"));
  }

  void add_xid() { recording_.device_events.push_back({now_, device_, DeviceEventKind::xid, number("xid")}); }

  void add_sample(Nanos time, bool idle) {
    const auto near = [&](Nanos usual) { return Reading(static_cast<double>(about(usual))); };
    recording_.samples.push_back({.time = time,
                                  .device = device_,
                                  .utilization_pct = idle ? 0 : 35,
                                  .memory_used_bytes = 0x1p32,
                                  .sm_clock_mhz = 1980,
                                  .temperature_c = 50,
                                  .power_w = near(250),
                                  .clock_reasons = time - kBegin < 300 * kMillisecond ? 0x4 : 0,
                                  .pcie_rx_bytes_per_s = near(500'000'000),
                                  .sm_active_pct = near(30),
                                  .tensor_active_pct = near(10),
                                  .nvlink_rx_bytes_per_s = near(2'000'000'000)});
  }

  Recording& recording_;
  Interner& ids_;
  const Settings& settings_;
  std::mt19937_64 random_;
  ThreadId thread_;
  DeviceId device_{};
  ProcessId process_{};
  StreamId stream_{};
  std::vector<StringId> names_;
  bool traced_ = true;
  uint64_t calls_ = 0;
  Nanos now_ = kBegin;
  Nanos free_ = 0;  ///< When the GPU ends its work.
  Nanos phase_start_ = kBegin;
  Nanos sampled_ = kBegin;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: synthesize OUT [SETTING=VALUE]...");
  Settings settings{{"steps", "40"},    {"kernels", "40"},         {"gpus", "1"}, {"traced", "1"},
                    {"untraced", "0"},  {"interval_us", "100000"}, {"text", ""},  {"prepare_ms", "20"},
                    {"page_bytes", ""}, {"stall_step", "-1"},      {"xid", "0"}};
  for (const std::string pair : std::span(argv + 2, argv + argc))
    settings.at(pair.substr(0, pair.find('='))) = pair.substr(pair.find('=') + 1);

  Recording recording;
  Interner ids(recording);
  format::Encoder encoder;
  std::ofstream out(argv[1], std::ios::binary);
  const bool page = !settings["page_bytes"].empty();
  const auto flush = [&] {
    if (!page) out << encoder.drain(recording);
  };
  for (int gpu = 0; gpu < std::stoi(settings["gpus"]); ++gpu) Loop(recording, ids, settings, gpu).run(flush);
  flush();
  recording.sort();
  out << (page ? html_report(recording, diagnose(recording), {std::stoul(settings["page_bytes"])}) : encoder.finish());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
