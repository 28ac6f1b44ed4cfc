#include <fmt/core.h>

#include "base/units.hpp"
#include "present/busy_text.hpp"
#include "present/catalog/catalog.hpp"
#include "present/diff.hpp"
#include "present/kernel_labels.hpp"
#include "present/page.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

using DiffRow = std::vector<std::string>;
using Format = std::string (*)(double);

/// On one screen, a row must be among the first few and move this share of the time.
constexpr size_t kFewRows = 5;
constexpr double kNotable = 0.002;

std::string format_number(double count) {
  return count < 100 && std::abs(count - std::round(count)) > 0.05
             ? fmt::format("{:.1f}", count)
             : format_count(static_cast<uint64_t>(std::llround(count)));
}

std::string format_percent(double percent) { return fmt::format("{:.0f}%", percent); }
std::string format_watts(double watts) { return fmt::format("{:.0f} W", watts); }

DiffRow row_of(const Change& change, Format format, std::string label) {
  const auto shown = [&](Reading value) { return !value ? "n/a" : *value == 0 ? "0" : format(*value); };
  constexpr double kRoundingError = 1e-9;
  const Reading difference = std::abs(change.difference()) < kRoundingError * *change.before ? 0 : change.difference();
  const char* const sign = *difference > 0 ? "+" : *difference < 0 ? "-" : "";
  return {shown(change.before), shown(change.after), sign + shown(std::abs(*difference)), std::move(label)};
}

std::string counts_of(const Change& count) {
  const std::string before = format_number(*count.before);
  const std::string after = format_number(*count.after);
  return before == after ? before : before + " → " + after;
}

std::string longer_or_shorter(double growth) {
  return growth == 0 ? "the same"
                     : fmt::format("{:.1f}% {}", std::abs(growth) * 100, growth > 0 ? "longer" : "shorter");
}

std::string phase_label(const PhaseChange& change) {
  const auto [a, b] = change.phases;
  std::string label =
      a != nullptr && b != nullptr && a->name != b->name ? a->name + " → " + b->name : change.either().name;
  return change.compared_ns.before ? label : label + " (not counted)";
}

std::string sizes_of(const WorkChange& work) {
  if (!work.bytes.before || !work.bytes.after) return "n/a";
  const std::string before = format_bytes(*work.bytes.before);
  const std::string after = format_bytes(*work.bytes.after);
  return before == after ? before : before + " → " + after;
}

class DiffPage {
 public:
  DiffPage(const Diagnosed& before, const Diagnosed& after, TextStyle style, Detail detail)
      : before_(before.recording), after_(after.recording), page_(style), all_(detail == Detail::all) {}

  std::string write(const Comparison& comparison);

 private:
  void phases(const Comparison& comparison);
  void headline(const DeviceComparison& device, const JobComparison& job);
  void times(const DeviceComparison& device);
  void operators(const DeviceComparison& device);
  void kernels_and_copies(const DeviceComparison& device);
  void samples(const DeviceComparison& device);
  void table(const std::vector<DiffRow>& rows);
  void causes(std::string_view label, const std::vector<Cause>& causes, Tone tone);

  /// A table of those that changed most. `describe` gives the cells that follow the times.
  template <class Work, class Describe>
  std::vector<DiffRow> most_changed(const DeviceComparison& device, const DiffRow& heading,
                                    const std::vector<Work>& changes, Describe describe);

  const Recording& before_;
  const Recording& after_;
  Page page_;
  bool all_;
  bool left_out_ = false;
};

void DiffPage::table(const std::vector<DiffRow>& rows) {
  if (rows.size() < 2) return;
  page_.skip_line();
  page_.table(rows);
}

void DiffPage::phases(const Comparison& comparison) {
  const JobComparison& job = comparison.job;
  const auto counts = [](const PhaseChange& change) {
    return change.compared_ns.before.value_or(0) + change.compared_ns.after.value_or(0) > 0;
  };
  const Reading growth = job.time_ns.relative();
  const bool timed = growth && comparison.worst() != nullptr;
  // A job that is one loop says no more than its step.
  if (timed && (comparison.job_decides() || std::ranges::count_if(job.phases, counts) > 1)) {
    page_.paragraph(
        "Job    ",
        fmt::format("Without start-up and exit, it takes {} in A and {} in B: {}.", format_time(*job.time_ns.before),
                    format_time(*job.time_ns.after), longer_or_shorter(*growth)),
        *growth > 0   ? Tone::bad
        : *growth < 0 ? Tone::good
                      : Tone::plain,
        Tone::strong);
  }
  std::vector<DiffRow> rows{{"A", "B", "change", "times", "phase"}};
  double whole = 0;
  for (const PhaseChange& change : job.phases) whole += *change.wall_ns.before;
  for (const bool counted : {true, false}) {
    for (const PhaseChange& change : job.phases) {
      if (static_cast<bool>(change.compared_ns.before) != counted) continue;
      const Change& time = counted ? change.compared_ns : change.wall_ns;
      if (!all_ && std::max(*time.before, *time.after) < kNotable * (counted ? *job.time_ns.before : whole)) {
        left_out_ = true;
        continue;
      }
      rows.emplace_back(row_of(time, format_time, counts_of(change.count))).push_back(phase_label(change));
    }
  }
  if (rows.size() <= 2 && !comparison.job_decides()) return;
  table(rows);
  if (job.scaled) {
    page_.paragraph(
        "  ",
        fmt::format("A ran {} steps and B {}, so B's counted times are scaled to A's length.",
                    format_number(std::round(*job.steps.before)), format_number(std::round(*job.steps.after))),
        Tone::faint);
  }
}

void DiffPage::headline(const DeviceComparison& device, const JobComparison& job) {
  std::string name = device_name(before_, device.devices[0]);
  if (const std::string other = device_name(after_, device.devices[1]); other != name) name += " and " + other;
  page_.skip_line();
  const Reading growth = device.time_ns.relative();
  if (!growth) return page_.put(name, Tone::strong).end_line();

  const bool clear = std::abs(device.time_ns.difference()) > device.noise_ns.value_or(0);
  std::string verdict = longer_or_shorter(*growth);
  if (!clear && *growth != 0) verdict += ", which is within what the steps vary by";
  page_.paragraph(
      name + "  ",
      fmt::format("{} takes {} in A and {} in B: {}.", device.basis == Basis::step ? "A step" : "The GPU's work",
                  format_time(*device.time_ns.before), format_time(*device.time_ns.after), verdict),
      !clear        ? Tone::plain
      : *growth > 0 ? Tone::bad
                    : Tone::good,
      Tone::strong);
  if (device.basis != Basis::step) return;
  page_.paragraph(
      "  ",
      fmt::format("Means over {} and {} steps of {}, whose medians are {} and {}.", format_number(*device.steps.before),
                  format_number(*device.steps.after), job.phases[*job.loop].either().name,
                  format_time(*device.median_ns.before), format_time(*device.median_ns.after)),
      Tone::faint);
}

void DiffPage::times(const DeviceComparison& device) {
  std::vector<DiffRow> rows{{"A", "B", "change", device.basis == Basis::step ? "in each step" : "in all"},
                            row_of(device.busy_ns, format_time, "busy")};
  for (const auto& [cause, change] : device.idle_ns) {
    const bool notable = std::max(*change.before, *change.after) >= kNotable * *device.time_ns.before;
    if (all_ || notable) rows.push_back(row_of(change, format_time, fmt::format("idle: {}", name_of(cause))));
  }
  rows.push_back(row_of(device.operations, format_number, "operations"));
  table(rows);
}

template <class Work, class Describe>
std::vector<DiffRow> DiffPage::most_changed(const DeviceComparison& device, const DiffRow& heading,
                                            const std::vector<Work>& changes, Describe describe) {
  std::vector<DiffRow> rows{{"A", "B", "change"}};
  rows[0].insert(rows[0].end(), heading.begin(), heading.end());
  // Where the first few all shrank, what took their place is shown too; and the other way round.
  std::array<bool, 2> shown{};
  for (const Work& change : changes) {
    const double difference = change.time_ns.difference();
    bool& shown_alike = shown[difference > 0 ? 1 : 0];
    if (!all_ &&
        ((rows.size() > kFewRows && shown_alike) || std::abs(difference) < kNotable * *device.time_ns.before)) {
      left_out_ = true;
      continue;
    }
    shown_alike = true;
    const DiffRow cells = describe(change);
    DiffRow& row = rows.emplace_back(row_of(change.time_ns, format_time, cells[0]));
    row.insert(row.end(), cells.begin() + 1, cells.end());
  }
  return rows;
}

void DiffPage::operators(const DeviceComparison& device) {
  if (const auto [a, b] = device.has_operators; a != b) {
    page_.skip_line();
    page_.paragraph("  ", fmt::format("Only {} has operators, so they are not compared.", a ? "A" : "B"), Tone::faint);
  }
  if (std::ranges::any_of(device.modules, [](const WorkChange& module) { return !module.name.empty(); })) {
    table(most_changed(device, {"module"}, device.modules, [](const WorkChange& module) {
      return DiffRow{module.name.empty() ? "(no module)" : module.name};
    }));
  }
  table(most_changed(device, {"calls", "operator"}, device.operators, [](const OperatorChange& op) {
    return DiffRow{counts_of(op.count), op.name.empty() ? "(no known operator)"
                                                        : fmt::format("{}, {}  {}", operator_label(op.name),
                                                                      pass_of({.pass = op.pass}), op.module)};
  }));
}

void DiffPage::kernels_and_copies(const DeviceComparison& device) {
  std::vector<std::string> names;
  names.reserve(device.kernels.size());
  for (const WorkChange& kernel : device.kernels) names.push_back(kernel.name);
  std::vector<DiffRow> kernels = most_changed(device, {"runs", "kernel"}, device.kernels, [](const WorkChange& kernel) {
    return DiffRow{counts_of(kernel.count), kernel.name};
  });
  KernelLabels(names).label_last_column(kernels, page_.width());
  table(kernels);
  table(most_changed(device, {"size", "count", "copies"}, device.copies, [](const WorkChange& copies) {
    return DiffRow{sizes_of(copies), counts_of(copies.count), copies.name};
  }));
}

void DiffPage::samples(const DeviceComparison& device) {
  std::vector<DiffRow> rows{{"A", "B", "change", "sampled"}};
  const auto add = [&](const Change& change, Format format, const char* label) {
    if (change.before || change.after) rows.push_back(row_of(change, format, label));
  };
  add(device.utilization_pct, format_percent, "mean utilization");
  add(device.memory_used_max_bytes, format_bytes, "most memory in use");
  add(device.power_w, format_watts, "mean power");
  table(rows);
}

void DiffPage::causes(std::string_view label, const std::vector<Cause>& causes, Tone tone) {
  std::string names;
  for (const Cause cause : causes) names.append(names.empty() ? "" : ", ").append(name_of(cause));
  if (!names.empty()) page_.paragraph(label, names, tone);
}

std::string DiffPage::write(const Comparison& comparison) {
  phases(comparison);
  for (const DeviceComparison& device : comparison.devices) {
    headline(device, comparison.job);
    // The GPUs of one job mostly change alike, so one screen has the tables of the worst alone.
    if (!all_ && comparison.worst() != nullptr && comparison.worst() != &device) {
      left_out_ = true;
      continue;
    }
    if (device.basis != Basis::samples) {
      times(device);
      operators(device);
      kernels_and_copies(device);
    }
    samples(device);
  }
  std::vector<DiffRow> memory{{"A", "B", "change", "memory"}};
  const auto add = [&](const Change& bytes, const std::string& name) {
    if (bytes.before.value_or(0) > 0 || bytes.after.value_or(0) > 0)
      memory.push_back(row_of(bytes, format_bytes, name));
  };
  add(comparison.peak_allocated_bytes, comparison.peak_is_lower_bound ? "peak allocated, at least" : "peak allocated");
  add(comparison.framework_peak_bytes, "peak of live tensors");
  for (const auto& [name, change] : comparison.memory_parts) add(change, std::string(name) + " at that peak");
  if (memory.size() > 1) table(memory);
  page_.skip_line();
  causes("Findings only in A: ", comparison.findings_gone, Tone::good);
  causes("Findings only in B: ", comparison.findings_new, Tone::bad);
  for (const std::string& remark : words_for_each(comparison.remarks)) page_.paragraph("Note: ", remark);
  if (comparison.obstacle && comparison.worst() != nullptr)
    page_.paragraph("Note: ", words_for(*comparison.obstacle), Tone::bad);
  if (left_out_) page_.put("--all shows the rest.", Tone::faint).end_line();
  std::string text = page_.text();
  if (text.ends_with("\n\n")) text.pop_back();
  return text;
}

}  // namespace

std::string text_diff(const Diagnosed& before, const Diagnosed& after, const Comparison& comparison, TextStyle style,
                      Detail detail) {
  return DiffPage(before, after, style, detail).write(comparison);
}

}  // namespace gpuwhy
