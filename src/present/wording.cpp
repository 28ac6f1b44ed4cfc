#include "present/wording.hpp"

#include <fmt/format.h>

#include "analyze/structure/stacks.hpp"
#include "analyze/thresholds.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"

namespace gpuwhy {
namespace {

bool has_steady_part(const DeviceReport& report) { return report.trace && report.trace->steady_ns > 0; }

bool is_blamed(const Diagnosis& diagnosis, DeviceId device) {
  return std::ranges::find(diagnosis.findings, device, &Finding::device) != diagnosis.findings.end();
}

std::string slow_steps_sentence(const Recording& recording, const Steps& steps) {
  if (steps.slowest.empty()) return {};
  const Gap& slowest = steps.slowest.front();
  return fmt::format("{}{} slow, which costs {}. The slowest takes {}{}.", format_count(steps.slow, "step", "steps"),
                     steps.slow_every  ? fmt::format(", one in every {}, are", *steps.slow_every)
                     : steps.slow == 1 ? " is"
                                       : " are",
                     time_of(steps.slow_excess_ns), time_of(slowest.time.length()),
                     slowest.cause != Cause::unknown ? ": " + gap_place(recording, slowest) : "");
}

}  // namespace

std::vector<const DeviceReport*> devices_in_use(const Diagnosis& diagnosis) {
  const auto worked = [](const DeviceReport& report) { return report.trace && report.trace->span_ns > 0; };
  std::vector<const DeviceReport*> used;
  for (const DeviceReport& report : diagnosis.devices) {
    if (worked(report)) used.push_back(&report);
  }
  const bool any_worked = !used.empty();
  for (const DeviceReport& report : diagnosis.devices) {
    if (!any_worked || (!worked(report) && is_blamed(diagnosis, report.device))) used.push_back(&report);
  }
  return used;
}

std::string time_of(Nanos time) { return format_time(static_cast<double>(time)); }

std::string device_name(const Recording& recording, DeviceId device) { return device_label(recording.devices[device]); }

std::string how_busy(const DeviceReport& report) {
  if (has_steady_part(report)) {
    const TraceSummary& trace = *report.trace;
    return fmt::format("busy {} of {}{}", format_share(ratio(trace.steady_busy_ns, trace.steady_ns)),
                       time_of(trace.steady_ns), trace.untraced_ns * 10 > trace.steady_ns ? " traced" : "");
  }
  if (report.samples.count == 0) return {};
  const Reading mean = report.samples.utilization_pct.mean;
  return fmt::format("utilization {} over {}", mean ? fmt::format("{:.0f}%", *mean) : "n/a",
                     report.samples.sampled_ns > 0 ? time_of(report.samples.sampled_ns)
                                                   : format_count(report.samples.count, "sample", "samples"));
}

std::string after_start_up(const Recording& recording, const DeviceReport& report) {
  if (!has_steady_part(report) || !recording.selection.empty() || recording.fact(FactKey::delay) ||
      recording.fact(FactKey::began))
    return {};
  const Nanos start_up = report.trace->steady.start - recording.extent().start;
  return start_up >= kMillisecond ? fmt::format("after {} of start-up", time_of(start_up)) : "";
}

std::string gap_place(const Recording& recording, const Gap& gap) {
  std::string text(name_of(gap.cause));
  if (gap.where != FrameId::none) text += " at " + describe(recording, gap.where);
  if (gap.range != StringId::none) text += ", in range " + recording.text(gap.range);
  return text;
}

std::string all_clear(const Diagnosis& diagnosis, const DeviceReport& report) {
  // A GPU that waits for another rank looks busy.
  const bool held_up = std::ranges::any_of(diagnosis.findings, is_of_job, &Finding::cause);
  if (!report.trace && !report.tenants.own.empty() && !diagnosis.phases.empty() && diagnosis.findings.empty())
    return "No verdict: samples show no cause, and only a trace would tell what limits the GPU.";
  if (!has_steady_part(report) || held_up || is_blamed(diagnosis, report.device)) return {};
  const TraceSummary& trace = *report.trace;
  if (!report.limit.empty()) {
    if (trace.comm_ns - trace.comm_hidden_ns > trace.busy_ns / 2)
      return "The GPU is busy with collectives, which look the same when they wait.";
    switch (report.busy.efficiency) {
      case Efficiency::near_limit: return "Healthy: the GPU is kept busy, near its limits.";
      case Efficiency::far_from_limit: return "The GPU is kept busy, but far from its limits. No fix was found.";
      case Efficiency::unknown: return "The GPU is kept busy. How near its limits it works is unknown.";
    }
  }
  if (const double share = trace.idle_share(Cause::unknown); share >= limits::kFinding) {
    return fmt::format("No verdict: for {} of the time, the GPU idles for no known cause.", format_share(share));
  }
  if (report.busy_in_doubt) return "No verdict: the GPU's busy time may hide waste, as a note below says.";
  return "No fix was found that would save 10% of the time.";
}

std::vector<std::string> device_remarks(const Recording& recording, const Diagnosis& diagnosis) {
  const std::vector<const DeviceReport*> shown = devices_in_use(diagnosis);
  std::vector<std::string> remarks;
  std::map<std::string, std::vector<std::string>> names;
  for (const DeviceReport* report : shown) {
    for (const std::string& remark : words_for_each(report->remarks)) {
      if (!names.contains(remark)) remarks.push_back(remark);
      names[remark].push_back(device_name(recording, report->device));
    }
  }
  if (shown.size() == 1) return remarks;
  for (std::string& remark : remarks) {
    const std::vector<std::string>& whose = names[remark];
    remark =
        whose.size() == shown.size() ? "Every GPU: " + remark : fmt::format("{}: {}", fmt::join(whose, ", "), remark);
  }
  return remarks;
}

std::string steps_sentences(const Recording& recording, const Steps& steps) {
  return fmt::format("{} of {}, {}with {}. {}", format_count(steps.count(), "step", "steps"), time_of(steps.median_ns),
                     steps.count() > 1 ? "each " : "", format_count(steps.operations, "operation", "operations"),
                     slow_steps_sentence(recording, steps));
}

Cost cost_of_tracing(const TraceSummary& trace) {
  const Nanos traced = trace.steady_ns + trace.graph_tracing_ns;
  const Nanos steady = traced + trace.untraced_ns;
  if (steady == 0) return {};
  return {ratio(traced, steady),
          trace.tracer_ns ? Reading(ratio(*trace.tracer_ns, steady - *trace.tracer_ns)) : Reading()};
}

std::string tracing_sentences(const Recording& recording, const TraceSummary& trace) {
  const Cost cost = cost_of_tracing(trace);
  if (!cost.overhead) return {};
  std::string text =
      fmt::format("{} of the time, which slowed the program by an estimated {:.1f}%.",
                  trace.untraced_ns > 0 ? format_share(*cost.traced_share) : "all", *cost.overhead * 100);
  if (trace.stalls.longest.empty()) return text;
  const Gap& longest = trace.stalls.longest.front();
  return text + fmt::format(" In the rest, samples show {}, {} in all. The longest takes {}{}.",
                            format_count(trace.stalls.count, "stall", "stalls"), time_of(trace.stalls.time.length()),
                            time_of(longest.time.length()),
                            longest.cause != Cause::unknown ? ": " + gap_place(recording, longest) : "");
}

std::string cpu_sentences(const Recording& recording, const ProcessReport& report) {
  const Process& process = recording.processes[report.process];
  std::string host;
  if (report.cpu_cores) {
    host =
        fmt::format("{:.1f} cores{}", *report.cpu_cores,
                    report.cpu_cores_allowed
                        ? fmt::format(" of {:.3g}{}", *report.cpu_cores_allowed,
                                      report.cpu_cores_allowed == process.cpu_quota ? " (the container's quota)" : "")
                        : "");
    host += report.feeding_thread_cpu
                ? fmt::format("; the feeding thread uses {} of one.", format_share(*report.feeding_thread_cpu))
                : ".";
  }
  for (const std::string& remark : words_for_each(report.host_remarks)) host += " " + remark;
  return host;
}

std::string losses_sentence(const std::map<std::string, Reading>& lost) {
  std::vector<std::string> losses;
  for (const auto& [name, count] : lost) {
    std::string words = name.ends_with("_ns") ? "of " + name.substr(0, name.find('_')) : name;
    std::ranges::replace(words, '_', ' ');
    if (count == 1 && words.ends_with('s')) words.erase(words.size() - (words.ends_with("sses") ? 2 : 1));
    const std::string amount = !count                  ? "an unknown number of"
                               : name.ends_with("_ns") ? format_time(*count)
                                                       : format_count(static_cast<uint64_t>(*count));
    losses.push_back(fmt::format("{} {}", amount, words));
  }
  return losses.empty() ? "" : fmt::format("{}.", fmt::join(losses, ", "));
}

std::string ending_sentence(const Recording& recording) {
  const Ending usual = recording.fact(FactKey::started_by) ? Ending::went_on : Ending::succeeded;
  if (recording.ending() == Ending::unknown || recording.ending() == usual) return {};
  return fmt::format("The program {}.", *recording.fact(FactKey::ending));
}

}  // namespace gpuwhy
