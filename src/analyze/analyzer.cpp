#include "analyze/analyzer.hpp"

#include <future>

#include "analyze/account/idle_lines.hpp"
#include "analyze/account/processes.hpp"
#include "analyze/causes/once.hpp"
#include "analyze/gpu_analysis.hpp"
#include "analyze/job/job.hpp"
#include "analyze/job/summarizer.hpp"
#include "analyze/structure/segmenter.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

/// A segment with the structure and the graph of each GPU that has work.
struct Built {
  Segment segment;
  std::map<DeviceId, GpuGraph> graphs;
};

class GraphBuilder {
 public:
  GraphBuilder(Interval extent, std::shared_ptr<const Outlines> outlines)
      : extent_(extent), outlines_(std::move(outlines)) {}

  std::unique_ptr<Built> build(const Recording& recording, Interval own) {
    std::unique_ptr<Built> built(new Built{Segment(recording, own, extent_, outlines_, kinds_)});
    for (const auto& [device, count] : built->segment.operations_of) {
      if (!recording.devices.has(device)) continue;
      phases_[device] = built->graphs.try_emplace(device, built->segment, device, phases_[device]).first->second.phases;
    }
    return built;
  }

  const Outlines& outlines() const { return *outlines_; }

 private:
  Interval extent_;
  std::shared_ptr<const Outlines> outlines_;
  std::shared_ptr<const KernelKinds> kinds_ = std::make_shared<KernelKinds>();
  std::map<DeviceId, PhasesSoFar> phases_;
};

class RunningAccounts {
 public:
  explicit RunningAccounts(AnalyzerOptions options)
      : options_(std::move(options)), summarizer_(options_.most_collectives) {}

  void add(const Built& built);
  Diagnosis finish(const Recording& recording, const GraphBuilder& builder);

 private:
  void add_sampled_peaks(const Recording& recording);
  void add_phases(const Recording& recording, const Outlines& outlines);
  std::vector<Finding> conclude_all(const Recording& recording) const;

  AnalyzerOptions options_;
  Census census_;
  std::vector<GpuAnalysis> gpus_;
  ProcessAccounts processes_;
  IdleLines idle_lines_;
  job::Summarizer summarizer_;
  Diagnosis diagnosis_;
};

void RunningAccounts::add(const Built& built) {
  const Segment& segment = built.segment;
  const Recording& recording = segment.recording;
  if (gpus_.empty()) {
    std::multimap<std::pair<StringId, int32_t>, DeviceId> order;
    for (const DeviceId id : recording.devices.ids())
      order.insert({{recording.devices[id].host, recording.devices[id].index}, id});
    gpus_.reserve(order.size());
    for (const auto& [key, id] : order) gpus_.emplace_back(id);
  }
  const bool keep_timeline = options_.timeline.overlap(segment.own) > 0;
  if (keep_timeline) diagnosis_.with_timeline.append(segment.own);
  census_.add(segment);

  std::vector<const GpuGraph*> graphs;
  for (GpuAnalysis& gpu : gpus_) {
    const auto graph = built.graphs.find(gpu.device());
    gpu.add_samples(segment, graph != built.graphs.end() ? &graph->second : nullptr);
    if (graph == built.graphs.end()) continue;
    graphs.push_back(&graph->second);
    summarizer_.add_work(*gpu.add_work(graph->second, keep_timeline));
  }
  processes_.add(segment, graphs);
  summarizer_.add_host(segment);
  if (graphs.size() < gpus_.size() && !recording.host_samples.empty())
    idle_lines_.add(recording, segment.host, segment.own);
}

void RunningAccounts::add_sampled_peaks(const Recording& recording) {
  std::map<uint32_t, std::optional<uint64_t>> by_pid;
  std::map<ProcessId, std::optional<uint64_t>> by_process;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    for (const auto& [pid, entry] : gpus_[i].tenants().listed()) by_pid[pid] = std::max(by_pid[pid], entry.peak_bytes);
    for (const auto& [pid, process] : diagnosis_.devices[i].tenants.own)
      by_process[process] = std::max(by_process[process], gpus_[i].tenants().listed().at(pid).peak_bytes);
  }
  for (ProcessReport& report : diagnosis_.processes) {
    report.peak_sampled_bytes = by_process[report.process];
    if (!report.memory.live || !report.peak_sampled_bytes) continue;
    const double outside = static_cast<double>(*report.peak_sampled_bytes) - *report.memory.live->reserved_bytes;
    report.memory.live->contents.parts.outside = known_when(outside >= 0, outside);
  }
  if (recording.fact(FactKey::watch) != "machine") return;
  for (const Process& process : recording.processes.rows()) by_pid.erase(static_cast<uint32_t>(process.pid));
  for (const auto& [pid, peak] : by_pid) diagnosis_.unmatched.push_back({pid, peak});
}

void RunningAccounts::add_phases(const Recording& recording, const Outlines& outlines) {
  if (!outlines.tells_phases) return;
  diagnosis_.phases = outlines.main->phases;
  const auto gpu = std::ranges::find_if(gpus_, [&](const GpuAnalysis& each) {
    return outlines.gpus.empty() ? each.is_sampled_by_phase() : each.device() == outlines.main_gpu;
  });
  const bool same =
      gpu != gpus_.end() && (outlines.gpus.empty() || outlines.gpus.at(gpu->device()).outline == outlines.main);
  if (same) gpu->describe(*outlines.main, diagnosis_.phases);
  diagnosis_.once = causes::one_time_findings(recording, *outlines.main, diagnosis_.phases);
}

std::vector<Finding> RunningAccounts::conclude_all(const Recording& recording) const {
  std::vector<Finding> findings =
      causes::conclude(causes::detectors_of(causes::Scope::program), {recording, census_, diagnosis_, {}});
  for (size_t i = 0; i < gpus_.size(); ++i) {
    std::vector<Finding> own = gpus_[i].conclude({recording, census_, diagnosis_, diagnosis_.devices[i]});
    std::ranges::move(own, std::back_inserter(findings));
  }
  apply_precedence(findings);
  return findings;
}

void add_faults(const Recording& recording, const DeviceReport& report, Nanos origin, std::vector<Statement>& notices) {
  std::map<std::string, std::vector<Nanos>> times;
  for (const DeviceEvent& event : report.events) times[event_label(event)].push_back(event.time);
  for (const auto& [label, all] : times) {
    notices.push_back(Statement("fault")
                          .text("gpu", device_label(recording.devices[report.device]))
                          .text("event", label)
                          .count("times", known_when(all.size() > 1, all.size()))
                          .number("second", ratio(all.front() - origin, kSecond)));
  }
}

Diagnosis RunningAccounts::finish(const Recording& recording, const GraphBuilder& builder) {
  const Nanos origin = census_.origin.value_or(census_.extent.start);
  for (GpuAnalysis& gpu : gpus_) {
    DeviceReport& report = diagnosis_.devices.emplace_back(gpu.finish(recording, census_));
    if (!report.trace) report.idle_ns_by_line = idle_lines_.lines(recording, *builder.outlines().stacks, report.device);
    add_faults(recording, report, origin, diagnosis_.notices);
  }
  diagnosis_.processes = processes_.report(recording, *builder.outlines().stacks);
  add_sampled_peaks(recording);
  census_.report(recording, diagnosis_);
  add_phases(recording, builder.outlines());

  diagnosis_.summary = std::make_shared<job::Summary>(
      summarizer_.finish(recording, census_.extent, diagnosis_, conclude_all(recording)));
  job::diagnose_within(diagnosis_);
  return std::move(diagnosis_);
}

/// A log of samples has no steps to keep whole, and is to be read in little memory.
size_t segment_bytes_for(const Recording& recording, const AnalyzerOptions& options) {
  return recording.processes.empty() ? options.segment_bytes / 8 : options.segment_bytes;
}

}  // namespace

struct Analyzer::State {
  State(Interval extent, std::shared_ptr<const Outlines> outlines, AnalyzerOptions options)
      : builder(extent, std::move(outlines)),
        segmenter(extent, options.segment_bytes, [this](Interval own, Recording& events) { analyze(own, events); }),
        accounts(std::move(options)) {}

  void analyze(Interval own, Recording& events) {
    Recording& buffer = buffers[segments % 2];
    swap_events(events, buffer);
    std::shared_ptr<const Built> built = builder.build(buffer, own);
    if (accounting.valid()) accounting.get();
    swap_events(events, buffers[++segments % 2]);
    accounting = std::async([this, built = std::move(built)]() mutable { accounts.add(*std::exchange(built, {})); });
  }

  GraphBuilder builder;
  Segmenter segmenter;
  RunningAccounts accounts;
  std::vector<Recording> buffers;  ///< One for each thread, with the recording's dictionaries.
  size_t segments = 0;
  std::future<void> accounting;  ///< Last, so that it is waited for before the rest is destroyed.
};

Analyzer::Analyzer(Interval extent, AnalyzerOptions options) : extent_(extent), options_(std::move(options)) {}
Analyzer::~Analyzer() = default;

void Analyzer::survey(const Recording& stretch) {
  if (!survey_) survey_ = std::make_unique<Survey>(stretch);
  survey_->add(stretch);
}

void Analyzer::add(const Recording& stretch) {
  if (!state_) {
    auto outlines = std::make_shared<Outlines>(*std::exchange(survey_, {}), stretch, extent_);
    options_.segment_bytes = segment_bytes_for(stretch, options_);
    state_ = std::make_unique<State>(extent_, std::move(outlines), std::move(options_));
  }
  while (state_->buffers.size() < 2) state_->buffers.push_back(header_of(stretch));
  state_->segmenter.add(stretch);
}

Diagnosis Analyzer::finish(const Recording& recording) {
  state_->segmenter.finish();
  state_->accounting.get();
  return state_->accounts.finish(recording, state_->builder);
}

Diagnosis diagnose(const Recording& recording, const AnalyzerOptions& options) {
  if (!Segmenter::fits(recording, segment_bytes_for(recording, options))) {
    Analyzer analyzer(recording.extent(), options);
    analyzer.survey(recording);
    analyzer.add(recording);
    return analyzer.finish(recording);
  }
  // The one segment is the recording itself, which then need not be copied.
  GraphBuilder builder(recording.extent(), Outlines::of(recording));
  RunningAccounts accounts(options);
  accounts.add(*builder.build(recording, kAllTime));
  return accounts.finish(recording, builder);
}

}  // namespace gpuwhy
