// The result must not depend on how a recording is cut up. These tests use the real recordings of tests/data.
#include "analyze/analyzer.hpp"

#include <filesystem>

#include "analyze/statistics.hpp"
#include "import/load.hpp"
#include "model/stretches.hpp"
#include "present/json.hpp"
#include "property.hpp"

namespace gpuwhy {
namespace {

struct Real {
  std::string name;
  Recording recording;
  size_t bytes = 0;
};

const std::vector<Real>& real_recordings() {
  static const std::vector<Real> all = [] {
    std::map<std::string, Recording> by_name;
    for (const auto& file : std::filesystem::recursive_directory_iterator(GPUWHY_TEST_DATA)) {
      if (file.path().extension() == ".gpuwhy") by_name[file.path().stem()] = load(file.path());
    }
    std::vector<Real> loaded;
    for (auto& [name, recording] : by_name) {
      Real& real = loaded.emplace_back(Real{name, std::move(recording)});
      for_each_event_table(real.recording,
                           [&](int, const char*, const auto& rows) { real.bytes += std::span(rows).size_bytes(); });
    }
    return loaded;
  }();
  return all;
}

TEST(Analyzer, GivesTheSameReportWhereverStretchesAreCut) {
  for_all([] {
    const Real& real = real_recordings()[any_between<size_t>(0, real_recordings().size() - 1)];
    const Recording& recording = real.recording;
    const AnalyzerOptions options{.segment_bytes = real.bytes / any_between<size_t>(1, 5)};
    std::vector<Nanos> cuts(any_between<size_t>(0, 12));
    for (Nanos& cut : cuts) cut = any_between(recording.extent().start, recording.extent().end);
    cuts.insert(cuts.end(), {-kForever, kForever});
    std::ranges::sort(cuts);

    Analyzer analyzer(recording.extent(), options);
    Recording stretch = header_of(recording);
    for (const auto pass : {&Analyzer::survey, &Analyzer::add}) {
      for (size_t i = 1; i < cuts.size(); ++i) {
        clear_events(stretch);
        append_events(stretch, recording, {cuts[i - 1], cuts[i]});
        (analyzer.*pass)(stretch);
      }
    }
    RC_LOG(real.name);
    RC_ASSERT(json_report(recording, analyzer.finish(stretch)) == json_report(recording, diagnose(recording, options)));
  });
}

auto exact_figures(const Diagnosis& diagnosis) {
  std::vector<double> figures;
  const auto add = [&](auto... values) { (figures.push_back(static_cast<double>(values)), ...); };
  for (const DeviceReport& report : diagnosis.devices) {
    const TraceSummary trace = report.trace.value_or(TraceSummary{});
    add(trace.kernels, trace.graphs, trace.copies, trace.memsets, trace.kernel_ns, trace.span_ns, trace.busy_ns,
        trace.untraced_ns);
    add(trace.busy.length(), trace.top_kernels.size(), trace.comm_ns);
    Nanos idle = 0;
    for (const auto& [cause, time] : trace.idle_ns) idle += time;
    add(idle, report.samples.count, report.samples.sampled_ns, report.samples.energy_used_j.value_or(-1),
        report.samples.power_w.mean.value_or(-1));
  }
  for (const ProcessReport& report : diagnosis.processes)
    add(report.peak_allocated_bytes.value_or(0), report.peak_lower_bound_bytes.value_or(0),
        report.peak_sampled_bytes.value_or(0));
  return figures;
}

TEST(Analyzer, CountsTimesAndPeaksDoNotDependOnTheSizeOfSegments) {
  for_all([] {
    const Real& real = real_recordings()[any_between<size_t>(0, real_recordings().size() - 1)];
    const AnalyzerOptions options{.segment_bytes = real.bytes / any_between<size_t>(2, 9)};
    RC_LOG(real.name);
    RC_ASSERT(exact_figures(diagnose(real.recording, options)) == exact_figures(diagnose(real.recording)));
  });
}

// A replay starts afresh in each segment, so savings are close and not equal.
TEST(Analyzer, TheVerdictDoesNotDependOnTheSizeOfSegments) {
  size_t compared = 0;
  for (const Real& real : real_recordings()) {
    const Diagnosis whole = diagnose(real.recording);
    if (whole.findings.empty() || real.recording.operations.size() < 1000) continue;
    for (const size_t parts : {2, 3, 4}) {
      SCOPED_TRACE(real.name + " in " + std::to_string(parts));
      const Diagnosis cut = diagnose(real.recording, {.segment_bytes = real.bytes / parts});
      ++compared;
      ASSERT_FALSE(cut.findings.empty());
      EXPECT_EQ(name_of(cut.findings[0].cause), name_of(whole.findings[0].cause));
      EXPECT_EQ(cut.findings[0].where.label, whole.findings[0].where.label);
      // On a shared GPU, a kernel's true time is that of its shortest runs, and a small segment has few.
      const double tolerance = whole.findings[0].cause == Cause::shared_gpu ? 0.1 : 0.03;
      EXPECT_NEAR(cut.findings[0].saving.value_or(0), whole.findings[0].saving.value_or(0), tolerance);
    }
  }
  EXPECT_GE(compared, 60U);
}

}  // namespace
}  // namespace gpuwhy
