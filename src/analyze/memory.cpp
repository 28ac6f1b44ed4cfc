#include "analyze/memory.hpp"

#include <fmt/core.h>

#include <array>

#include "analyze/ledger.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuwhy {
namespace {

/// The same number as cudaErrorMemoryAllocation and as CUDA_ERROR_OUT_OF_MEMORY.
constexpr uint32_t kOutOfMemory = 2;

/// Growth of less than this is a cache settling.
constexpr double kNotableGrowthBytes = 64 << 20;

std::string bytes_text(uint64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

class MemoryAnalysis {
 public:
  MemoryAnalysis(const Recording& recording, const CallIndex& calls, const Host& host, ProcessReport& report)
      : recording_(recording), calls_(calls), host_(host), report_(report) {}

  void find_peak();
  void explain_peak();
  void find_growth(Interval steady);
  void find_failure();

 private:
  FrameId line_of(const Call& call, Nanos reach) const;
  Tally<FrameId> lines_of(const Ledger& ledger, Nanos since) const;
  std::string at(FrameId line) const { return line == FrameId::none ? "" : " at " + describe(recording_, line); }

  const Recording& recording_;
  const CallIndex& calls_;
  const Host& host_;
  ProcessReport& report_;
  uint64_t peak_ = 0;
  uint64_t largest_block_ = 0;
};

FrameId MemoryAnalysis::line_of(const Call& call, Nanos reach) const {
  if (const StackId site = host_.site_of(call); site != StackId::none) return host_.stacks().where(site);
  LineTally lines(host_.stacks());
  for (const Activity& activity : host_.during({call.process, call.thread}, {call.start, call.end + reach}))
    lines.add(activity.stack);
  return lines.top();
}

Tally<FrameId> MemoryAnalysis::lines_of(const Ledger& ledger, Nanos since) const {
  Tally<FrameId> lines;
  for (const auto& [address, block] : ledger.live()) {
    if (block->time < since || block->device != report_.peak_device) continue;
    FrameId line = host_.stacks().where(host_.site_of(*block));
    const Index call = line == FrameId::none ? calls_.find(block->process, block->correlation) : kNoIndex;
    if (call != kNoIndex) line = line_of(recording_.calls[call], 0);
    if (line != FrameId::none) lines.add(line, block->bytes);
  }
  return lines;
}

void MemoryAnalysis::find_peak() {
  Ledger ledger(recording_, report_.process);
  const auto consider = [&](Nanos time) {
    const auto [device, held] = ledger.most_held();
    if (held <= peak_) return;
    peak_ = held;
    report_.peak_device = device;
    report_.peak_time = time;
  };
  for (const Interval& part :
       recording_.selection.empty() ? std::vector<Interval>{{-kForever, kForever}} : recording_.selection) {
    ledger.advance(part.start);
    consider(part.start);
    while (const Allocation* row = ledger.step(part.end)) consider(row->time);
  }

  const Process& process = recording_.processes[report_.process];
  const bool damaged = std::ranges::any_of(recording_.losses, [&](const Loss& loss) {
    return recording_.text(loss.name) == "damaged_chunks" || recording_.text(loss.name) == "discarded_allocations";
  });
  if (process.allocations_complete && !damaged) {
    report_.peak_allocated_bytes = peak_;
  } else if (process.tracer_worked && recording_.fact("attached", report_.process) == "late") {
    if (peak_ > 0) report_.peak_lower_bound_bytes = peak_;
    report_.memory_remarks.emplace_back(
        "Recording began after CUDA had started, so earlier allocations were not seen and the exact peak is unknown.");
  } else if (peak_ > 0) {
    report_.peak_lower_bound_bytes = peak_;
    report_.memory_remarks.emplace_back("Not every allocation was seen, so the peak is a lower bound.");
  }
  if (!report_.peak_time) return;

  Ledger at_peak(recording_, report_.process);
  at_peak.advance(*report_.peak_time);
  for (const auto& [address, block] : at_peak.live()) largest_block_ = std::max(largest_block_, block->bytes);
  for (const auto& [line, bytes] : lines_of(at_peak, -kForever).ranked())
    report_.peak_bytes_by_line.push_back({line, bytes});
}

void MemoryAnalysis::explain_peak() {
  const auto own = parse_integer<uint64_t>(recording_.fact("framework_peak.bytes", report_.process).value_or(""));
  if (own) {
    const bool earlier = recording_.fact("framework_peak.when", report_.process) == "earlier";
    report_.memory_remarks.push_back(
        fmt::format("{}'s own peak of live tensors is {}{}.",
                    recording_.fact("framework_peak.name", report_.process).value_or("The framework"), bytes_text(*own),
                    earlier ? ", reached before the recording" : ""));
  }
  if (peak_ == 0 || own) return;
  const std::string_view framework = recording_.fact("framework", report_.process).value_or("");
  const bool up_front = ratio(largest_block_, recording_.devices[report_.peak_device].memory_bytes.value_or(0)) >= 0.3;
  std::vector<std::string>& remarks = report_.memory_remarks;
  if (framework == "jax" && up_front) {
    remarks.emplace_back(
        "That is reserved: JAX takes most of the card up front. XLA_PYTHON_CLIENT_PREALLOCATE=false shows the real "
        "need.");
  } else if (framework == "tensorflow" && up_front) {
    remarks.emplace_back(
        "That is reserved: TensorFlow takes most of the card up front. TF_FORCE_GPU_ALLOW_GROWTH=true shows the real "
        "need.");
  } else if (framework == "pytorch" && !recording_.fact("env.PYTORCH_NO_CUDA_MEMORY_CACHING", report_.process)) {
    remarks.emplace_back("That is reserved by PyTorch's cache; torch.cuda.max_memory_allocated() gives the real need.");
  } else if (framework == "cupy") {
    remarks.emplace_back(
        "That is reserved by CuPy's pool; cupy.get_default_memory_pool().used_bytes() gives the real need.");
  }
}

void MemoryAnalysis::find_growth(Interval steady) {
  constexpr size_t kMarks = 5;
  if (steady.length() <= 0) return;
  Ledger ledger(recording_, report_.process);
  std::array<uint64_t, kMarks> held{};
  for (size_t i = 0; i < kMarks; ++i) {
    held[i] = ledger.advance(steady.start + (steady.length() / static_cast<Nanos>(kMarks - 1) * static_cast<Nanos>(i)))
                  .most_held()
                  .second;
    if (i > 0 && held[i] <= held[i - 1]) return;
  }
  const auto growth = static_cast<double>(held.back() - held.front());
  if (growth < kNotableGrowthBytes) return;
  report_.memory_remarks.push_back(fmt::format(
      "Memory grows steadily{}: from {} to {}, or {} a second.", at(lines_of(ledger, steady.start).top()),
      bytes_text(held.front()), bytes_text(held.back()), format_bytes(ratio(growth * kSecond, steady.length()))));
}

void MemoryAnalysis::find_failure() {
  const Call* last = nullptr;
  uint64_t failures = 0;
  for (const Call& call : recording_.calls) {
    const bool allocates = call.kind == CallKind::allocate || call.kind == CallKind::allocate_async;
    if (call.process != report_.process || !allocates || call.result != kOutOfMemory) continue;
    last = &call;
    ++failures;
  }
  if (last == nullptr) return;
  // A framework spends a while on that line afterwards, as it empties its cache or builds its exception.
  const uint64_t held = Ledger(recording_, report_.process).advance(last->start).most_held().second;
  report_.memory_remarks.insert(
      report_.memory_remarks.begin(),
      fmt::format("Out of memory: {} failed{}, {} into the run, with {} held ({}).", recording_.text(last->name),
                  at(line_of(*last, kMillisecond)), format_time(static_cast<double>(last->start - recording_.origin())),
                  bytes_text(held), format_count(failures, "failure", "failures")));
}

}  // namespace

void add_memory(const Recording& recording, const CallIndex& calls, const Host& host,
                const std::map<DeviceId, Tenants>& tenants, Interval steady, ProcessReport& report) {
  for (const ProcessSample& sample : recording.process_samples) {
    const auto on_device = tenants.find(sample.device);
    const double bytes = std::max(sample.memory_bytes.value_or(-1), sample.peak_memory_bytes.value_or(-1));
    if (on_device == tenants.end() || bytes < 0) continue;
    const auto own = on_device->second.own.find(sample.driver_pid);
    if (own == on_device->second.own.end() || own->second != report.process) continue;
    report.peak_sampled_bytes = std::max(report.peak_sampled_bytes.value_or(0), static_cast<uint64_t>(bytes));
  }
  MemoryAnalysis analysis(recording, calls, host, report);
  analysis.find_peak();
  analysis.explain_peak();
  analysis.find_growth(steady);
  analysis.find_failure();
}

std::vector<UnmatchedProcess> unmatched_processes(const Recording& recording) {
  std::map<uint32_t, Reading> peaks;
  for (const ProcessSample& sample : recording.process_samples) {
    Reading& peak = peaks[sample.driver_pid];
    peak = std::fmax(*peak, std::fmax(*sample.memory_bytes, *sample.peak_memory_bytes));
  }
  for (const Process& process : recording.processes.rows()) peaks.erase(static_cast<uint32_t>(process.pid));
  std::vector<UnmatchedProcess> unmatched;
  unmatched.reserve(peaks.size());
  for (const auto& [pid, peak] : peaks)
    unmatched.push_back({pid, *peak >= 0 ? std::optional(static_cast<uint64_t>(*peak)) : std::nullopt});
  return unmatched;
}

}  // namespace gpuwhy
