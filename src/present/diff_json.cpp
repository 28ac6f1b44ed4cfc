#include "present/catalog/catalog.hpp"
#include "present/diff.hpp"
#include "present/json_values.hpp"

namespace gpuwhy {
namespace {

Json number(Reading value) { return real(value, 1e6); }
Json both(const Change& change) { return {{"a", number(change.before)}, {"b", number(change.after)}}; }

Json work(const std::vector<WorkChange>& changes, bool moves) {
  Json array = Json::array();
  for (const WorkChange& change : changes) {
    array.push_back({{"name", change.name}, {"count", both(change.count)}, {"time_ns", both(change.time_ns)}});
    if (moves) array.back()["bytes"] = both(change.bytes);
  }
  return array;
}

Json operator_change(const OperatorChange& change) {
  const bool known = !change.name.empty();
  return {{"name", text_or_null(change.name)},
          {"module", text_or_null(change.module)},
          {"pass", known_if(known, name_of(change.pass))},
          {"recomputed", known_if(known, change.pass == Pass::recomputation)},
          {"count", both(change.count)},
          {"time_ns", both(change.time_ns)}};
}

Json module_change(const WorkChange& change) {
  return {{"name", text_or_null(change.name)}, {"count", both(change.count)}, {"time_ns", both(change.time_ns)}};
}

Json names(const std::vector<Cause>& causes) {
  return array_of(causes, [](Cause cause) { return name_of(cause); });
}

Json phase_change(const PhaseChange& change) {
  const auto pair = [&](auto value_of) {
    const auto of = [&](const Phase* phase) { return phase != nullptr ? Json(value_of(*phase)) : Json(); };
    return Json{{"a", of(change.phases[0])}, {"b", of(change.phases[1])}};
  };
  return {{"name", pair([](const Phase& phase) { return phase.name; })},
          {"kind", pair([](const Phase& phase) { return name_of(phase.kind); })},
          {"count", both(change.count)},
          {"wall_ns", both(change.wall_ns)},
          {"median_ns", both(change.median_ns)},
          {"compared_ns", both(change.compared_ns)}};
}

Json index_of(const Diagnosed& side, DeviceId device) { return index_or_null(side.recording.devices[device].index); }

}  // namespace

std::string json_diff(const Diagnosed& before, const Diagnosed& after, const Comparison& comparison) {
  constexpr const char* kBases[] = {"samples", "whole", "step"};
  Json devices = Json::array();
  for (const DeviceComparison& device : comparison.devices) {
    Json idle = Json::object();
    for (const auto& [cause, change] : device.idle_ns) idle[std::string(name_of(cause))] = both(change);
    const auto if_traced = [&](const Json& value) { return device.basis != Basis::samples ? value : Json(); };
    devices.push_back(
        {{"index", {{"a", index_of(before, device.devices[0])}, {"b", index_of(after, device.devices[1])}}},
         {"basis", kBases[static_cast<size_t>(device.basis)]},
         {"time_change", number(device.time_ns.relative())},
         {"time_ns", both(device.time_ns)},
         {"noise_ns", number(device.noise_ns)},
         {"steps", both(device.steps)},
         {"median_ns", both(device.median_ns)},
         {"busy_ns", both(device.busy_ns)},
         {"idle_ns", if_traced(idle)},
         {"operations", both(device.operations)},
         {"kernels", if_traced(work(device.kernels, false))},
         {"copies", if_traced(work(device.copies, true))},
         {"operators", known_if(!device.operators.empty(), array_of(device.operators, operator_change))},
         {"modules", known_if(!device.modules.empty(), array_of(device.modules, module_change))},
         {"utilization_mean", both(device.utilization_pct)},
         {"memory_used_max_bytes", both(device.memory_used_max_bytes)},
         {"power_mean_w", both(device.power_w)}});
  }
  const JobComparison& job = comparison.job;
  Json parts;
  for (const auto& [name, change] : comparison.memory_parts) parts[name] = both(change);
  const Json object{{"schema", 1},
                    {"time_change", number(comparison.time_ns().relative())},
                    {"obstacle", comparison.obstacle ? Json(words_for(*comparison.obstacle)) : Json()},
                    {"job_ns", both(job.time_ns)},
                    {"job_steps", both(job.steps)},
                    {"step_phase", job.loop ? Json(job.phases[*job.loop].either().name) : Json()},
                    {"phases", array_of(job.phases, phase_change)},
                    {"devices", devices},
                    {"peak_allocated_bytes", both(comparison.peak_allocated_bytes)},
                    {"peak_is_lower_bound", comparison.peak_is_lower_bound},
                    {"framework_peak_bytes", both(comparison.framework_peak_bytes)},
                    {"memory_parts", parts},
                    {"findings_gone", names(comparison.findings_gone)},
                    {"findings_new", names(comparison.findings_new)},
                    {"remarks", words_for_each(comparison.remarks)}};
  return dump(object);
}

}  // namespace gpuwhy
