#include "present/json.hpp"

#include "base/text.hpp"
#include "frameworks/roles.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"
#include "present/finding_json.hpp"
#include "present/job_json.hpp"
#include "present/json_values.hpp"
#include "present/memory_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

/// A table can have a row for each of a million ranges.
constexpr size_t kMostJsonRows = 100;

/// A model has hundreds of different operators, and sums over them should lack little.
constexpr size_t kMostJsonOperators = 2000;

template <class Rows, class Convert>
Json table_of(const Rows& rows, Convert convert) {
  return array_of(rows, convert, kMostJsonRows);
}

Json by_cause(const std::map<Cause, Nanos>& times) {
  Json object = Json::object();
  for (const auto& [cause, time] : times) object[std::string(name_of(cause))] = time;
  return object;
}

Json metrics(const SampleSummary& samples) {
  Json object;
  for (const Metric& metric : gpu_metrics()) {
    const Statistic& statistic = samples.*SampleSummary::member_for(metric);
    const bool is_whole = metric.unit == Metric::Unit::bytes || metric.unit == Metric::Unit::bytes_per_s;
    for (const auto& [key, value] : {std::pair(metric.json_mean, statistic.mean), {metric.json_max, statistic.max}}) {
      if (!key.empty()) object[std::string(key)] = is_whole ? whole(value) : real(value);
    }
  }
  return object;
}

class Writer {
 public:
  explicit Writer(const Recording& recording) : recording_(recording), origin_(recording.origin()) {}

  Json report(const Diagnosis& diagnosis) const;

 private:
  Json text(StringId id) const { return id != StringId::none ? Json(recording_.text(id)) : Json(); }
  Json index_of(DeviceId id) const { return index_or_null(recording_.devices[id].index); }
  Json interval(Interval time) const { return {{"start_ns", time.start - origin_}, {"end_ns", time.end - origin_}}; }
  bool is_timed() const { return recording_.fact(FactKey::times) != "assumed"; }
  Json where(FrameId id) const { return place_json(place_of(recording_, id)); }
  Json gap(const Gap& gap) const;
  Json steps(const Steps& steps) const;
  Json phase(const Phase& phase) const;
  Json lines(const std::vector<LineTotal>& totals, const char* unit) const;
  Json kernel(const KernelTotal& total) const;
  Json traced(const TraceSummary& trace) const;
  Json busy(const BusyTime& busy) const;
  Json links(const DeviceReport& report) const;
  Json device(const DeviceReport& report) const;
  Json process(const ProcessReport& report) const;
  Json findings(const std::vector<Finding>& all) const;

  const Recording& recording_;
  Nanos origin_;
};

Json Writer::gap(const Gap& gap) const {
  Json object = interval(gap.time);
  object.update({{"cause", name_of(gap.cause)},
                 {"where", where(gap.where)},
                 {"range", text(gap.range)},
                 {"stack", Json::array()}});
  for (const FrameId frame : frames_in(recording_, gap.stack)) object["stack"].push_back(where(frame));
  return object;
}

Json Writer::steps(const Steps& steps) const {
  return {{"count", steps.count()},
          {"median_ns", steps.median_ns},
          {"operations", steps.operations},
          {"budget", {{"busy_ns", steps.busy_ns}, {"idle_ns", by_cause(steps.idle_ns)}}},
          {"slow", steps.slow},
          {"slow_excess_ns", steps.slow_excess_ns},
          {"slow_every", or_null(steps.slow_every)},
          {"slowest", table_of(steps.slowest, [&](const Gap& step) { return gap(step); })}};
}

Json Writer::phase(const Phase& phase) const {
  const auto package = [](const auto& entry) { return Json{{"name", entry.first}, {"wall_ns", entry.second}}; };
  return {{"name", phase.name},
          {"kind", name_of(phase.kind)},
          {"where", place_json(phase.where)},
          {"count", phase.time.intervals().size()},
          {"wall_ns", phase.time.length()},
          {"traced_ns", phase.traced_ns},
          {"busy_ns", whole(phase.busy_ns)},
          {"steady", phase.steady},
          {"steps", phase.steps ? steps(*phase.steps) : Json()},
          {"packages", table_of(phase.packages, package)}};
}

Json Writer::lines(const std::vector<LineTotal>& totals, const char* unit) const {
  return table_of(
      totals, [&](const LineTotal& total) { return Json{{"where", where(total.where)}, {unit, whole(total.value)}}; });
}

Json Writer::kernel(const KernelTotal& total) const {
  const Shape& shape = recording_.shapes[total.shape];
  const auto if_known = [&](const Json& value) { return total.shape != ShapeId::none ? value : Json(); };
  return {{"name", demangle(recording_.text(total.name))},
          {"count", total.count},
          {"total_ns", total.total_ns},
          {"grid", if_known({shape.grid_x, shape.grid_y, shape.grid_z})},
          {"block", if_known({shape.block_x, shape.block_y, shape.block_z})},
          {"registers", if_known(shape.registers)},
          {"shared_bytes", if_known(shape.static_shared_bytes + shape.dynamic_shared_bytes)}};
}

Json Writer::traced(const TraceSummary& trace) const {
  Json steady = interval(trace.steady);
  steady.update(
      {{"span_ns", trace.steady_ns}, {"busy_ns", trace.steady_busy_ns}, {"idle_ns", by_cause(trace.steady_idle_ns)}});
  const auto copy = [](const CopyTotal& total) {
    return Json{{"direction", name_of(total.direction)},
                {"host_memory", total.host_memory != MemoryKind::unknown ? Json(name_of(total.host_memory)) : Json()},
                {"count", total.count},
                {"total_ns", total.total_ns},
                {"bytes", whole(total.bytes)},
                {"bytes_per_s",
                 total.total_ns > 0 ? whole(*total.bytes * kSecond / static_cast<double>(total.total_ns)) : Json()}};
  };
  const auto range = [&](const RangeTotal& total) {
    return Json{
        {"name", text(total.name)}, {"count", total.count}, {"host_ns", total.host_ns}, {"gpu_ns", total.gpu_ns}};
  };
  const Cost cost = cost_of_tracing(trace);
  return {{"kernels", trace.kernels},
          {"graphs", trace.graphs},
          {"copies", trace.copies},
          {"memsets", trace.memsets},
          {"kernel_ns", trace.kernel_ns},
          {"span_ns", trace.span_ns},
          {"busy_ns", trace.busy_ns},
          {"idle_ns", by_cause(trace.idle_ns)},
          {"comm_ns", trace.comm_ns},
          {"comm_hidden_ns", trace.comm_hidden_ns},
          {"steady", trace.steady_ns > 0 ? steady : Json()},
          {"steps", trace.steps ? steps(*trace.steps) : Json()},
          {"traced_share", real(cost.traced_share)},
          {"overhead", real(cost.overhead)},
          {"untraced_stalls",
           {{"count", trace.stalls.count},
            {"total_ns", trace.stalls.time.length()},
            {"longest", table_of(trace.stalls.longest, [&](const Gap& each) { return gap(each); })}}},
          {"longest_gaps", table_of(trace.longest_gaps, [&](const Gap& each) { return gap(each); })},
          {"top_kernels", table_of(trace.top_kernels, [&](const KernelTotal& total) { return kernel(total); })},
          {"copy_totals", table_of(trace.copy_totals, copy)},
          {"ranges", table_of(trace.range_totals, range)},
          {"sampled_lines", lines(trace.gpu_ns_by_line, "gpu_ns")}};
}

Json Writer::busy(const BusyTime& busy) const {
  const auto with_sums = [](Json object, const WorkTotal& total) {
    object.update({{"count", total.count},
                   {"gpu_ns", total.gpu_ns},
                   {"flops", real(total.flops)},
                   {"bytes", whole(total.bytes)},
                   {"least_ns", whole(total.least_ns)}});
    return object;
  };
  const auto op = [&](const OperatorTotal& total) {
    return with_sums({{"name", total.name},
                      {"module", text_or_null(total.module)},
                      {"module_type", text_or_null(total.module_type)},
                      {"pass", name_of(total.pass)},
                      {"recomputed", total.pass == Pass::recomputation},
                      {"kind", name_of(total.kind)},
                      {"shapes", total.dtype.empty() && total.shapes.empty() ? Json() : Json(total.shapes)},
                      {"dtype", text_or_null(total.dtype)},
                      {"where", where(total.where)},
                      {"peak_flops_per_s", real(total.peak_flops_per_s)}},
                     total);
  };
  const auto module = [&](const ModuleTotal& total) {
    return with_sums({{"name", total.name}, {"type", text_or_null(total.type)}}, total);
  };
  Json kinds = Json::object();
  for (const auto& [kind, time] : busy.kinds) kinds[std::string(name_of(kind))] = time;
  std::map<std::string, Nanos> passes;
  for (const auto& [pass, time] : busy.passes) passes[std::string(name_of(pass))] += time;
  const auto if_labelled = [&](const Json& value) { return busy.operators.empty() ? Json() : value; };
  return {{"kernel_kinds", kinds},
          {"operators", if_labelled(array_of(busy.operators, op, kMostJsonOperators))},
          {"modules", if_labelled(array_of(busy.modules, module, kMostJsonOperators))},
          {"passes", if_labelled(passes)},
          {"flops_per_s", real(busy.flops_per_s)},
          {"mfu", real(busy.mfu())},
          {"peak_flops_per_s", real(busy.peak_flops_per_s)},
          {"peak_bytes_per_s", whole(busy.memory_bytes_per_s)},
          {"of_limit", real(busy.of_limit)},
          {"near_limit",
           busy.efficiency != Efficiency::unknown ? Json(busy.efficiency == Efficiency::near_limit) : Json()}};
}

Json Writer::links(const DeviceReport& report) const {
  const Device& gpu = recording_.devices[report.device];
  const LinkReport& links = report.links;
  const auto nvlink = [&](const NvLinkReport& each) {
    return Json{{"number", each.link.number},
                {"active", or_null(each.active)},
                {"generation", real(each.link.generation)},
                {"peer_kind", each.link.peer_kind != PeerKind::unknown ? Json(name_of(each.link.peer_kind)) : Json()},
                {"peer", index_of(each.link.peer)},
                {"capacity_bytes_per_s", whole(each.link.max_bytes_per_s)},
                {"tx_bytes", whole(each.tx_bytes)},
                {"rx_bytes", whole(each.rx_bytes)},
                {"tx_mean_bytes_per_s", whole(each.tx_bytes_per_s.mean)},
                {"rx_mean_bytes_per_s", whole(each.rx_bytes_per_s.mean)},
                {"tx_max_bytes_per_s", whole(each.tx_bytes_per_s.max)},
                {"rx_max_bytes_per_s", whole(each.rx_bytes_per_s.max)},
                {"errors", whole(each.errors)}};
  };
  const auto peer = [&](const PeerTotal& total) {
    return Json{{"peer", index_of(total.peer)},
                {"count", total.count},
                {"total_ns", total.total_ns},
                {"bytes", whole(total.bytes)}};
  };
  const auto spread = [](const CopySpread& copies) {
    return Json{{"direction", name_of(copies.direction)},
                {"host_memory", copies.host_memory != MemoryKind::unknown ? Json(name_of(copies.host_memory)) : Json()},
                {"bytes", whole(copies.bytes)},
                {"count", copies.count},
                {"p5_bytes_per_s", whole(copies.slow_bytes_per_s)},
                {"median_bytes_per_s", whole(copies.median_bytes_per_s)},
                {"p95_bytes_per_s", whole(copies.fast_bytes_per_s)}};
  };
  return {{"nvlink_use", links.nvlink_use != NvLinkUse::unknown ? Json(name_of(links.nvlink_use)) : Json()},
          {"nvlink_answer", text_or_null(words_for(links.nvlink_answer))},
          {"nvlinks", gpu.nvlink_count ? table_of(links.nvlinks, nvlink) : Json()},
          {"peer_copies", report.trace ? table_of(links.peer_copies, peer) : Json()},
          {"copy_spreads", report.trace ? table_of(links.copy_spreads, spread) : Json()},
          {"pcie_generation", whole(links.pcie_generation)},
          {"pcie_width", whole(links.pcie_width)},
          {"pcie_max_generation", whole(gpu.max_pcie_generation)},
          {"pcie_max_width", whole(gpu.max_pcie_width)},
          {"numa_node", whole(gpu.numa_node)},
          {"far_thread_share", real(links.far_thread_share)},
          {"far_memory_share", real(links.far_memory_share)}};
}

Json Writer::device(const DeviceReport& report) const {
  const Device& gpu = recording_.devices[report.device];
  Json object{
      {"index", index_of(report.device)}, {"name", text(gpu.name)}, {"uuid", text(gpu.uuid)}, {"host", text(gpu.host)}};
  Json trace = report.trace ? traced(*report.trace) : traced({});
  trace.update(busy(report.busy));
  for (const auto& [key, value] : trace.items()) object[key] = report.trace ? value : Json();

  const SampleSummary& samples = report.samples;
  Json throttled;
  if (samples.throttled) {
    throttled = Json::object();
    for (const auto& [reason, time] : *samples.throttled) throttled[reason] = time.length();
  }
  object.update({{"samples", samples.count},
                 {"sampled_ns", samples.count > 0 && is_timed() ? Json(samples.sampled_ns) : Json()}});
  object.update(metrics(samples));
  object.update({{"memory_total_bytes", whole(gpu.memory_bytes)},
                 {"throttle_ns", throttled},
                 {"nvlink_tx_bytes", whole(samples.nvlink_tx_bytes)},
                 {"nvlink_rx_bytes", whole(samples.nvlink_rx_bytes)},
                 {"energy_j", real(samples.energy_used_j)},
                 {"limit", text_or_null(words_for(report.limit))},
                 {"remarks", words_for_each(report.remarks)},
                 {"mig_instance", index_or_null(gpu.mig_instance)},
                 {"shares_memory", gpu.shares_memory},
                 {"idle_lines", report.trace ? Json() : lines(report.idle_ns_by_line, "idle_ns")},
                 {"events", Json::array()}});
  for (const DeviceEvent& event : report.events) {
    if (object["events"].size() == kMostJsonRows) break;
    object["events"].push_back(
        {{"time_ns", event.time - origin_}, {"kind", name_of(event.kind)}, {"code", whole(event.code)}});
  }
  object.update(links(report));
  return object;
}

Json Writer::process(const ProcessReport& report) const {
  const Process& row = recording_.processes[report.process];
  std::vector<std::string> remarks = words_for_each(report.memory_remarks);
  for (const Statement& remark : report.host_remarks) remarks.push_back(words_for(remark));
  const LiveMemory live = report.memory.live.value_or(LiveMemory());
  Json parts;
  for_each_part(live.contents.parts, [&](const char* name, Reading bytes) {
    if (report.memory.live) parts[name] = whole(bytes);
  });
  Json holders;
  for (const MemoryHolder& holder : live.contents.holders) {
    holders.push_back({{"part", name_of(holder.part)},
                       {"module", text_or_null(holder.module)},
                       {"where", place_json(place_of(recording_, holder.where))},
                       {"bytes", whole(holder.bytes)}});
  }
  return {{"pid", row.pid != 0 ? Json(row.pid) : Json()},
          {"rank", index_or_null(row.rank)},
          {"command", text(row.command)},
          {"user", text(row.user)},
          {"peak_allocated_bytes", or_null(report.peak_allocated_bytes)},
          {"peak_lower_bound_bytes", or_null(report.peak_lower_bound_bytes)},
          {"peak_sampled_bytes", or_null(report.peak_sampled_bytes)},
          {"framework_peak_bytes", whole(framework_peak(recording_, report))},
          {"framework_reserved_bytes", whole(live.reserved_bytes)},
          {"memory_capacity_bytes", whole(live.capacity_bytes)},
          {"memory_parts", parts},
          {"memory_holders", holders},
          {"batch_factor", real(std::floor(*live.batch_factor * 100) / 100)},
          {"peak_lines", lines(report.peak_bytes_by_line, "bytes")},
          {"cpu_cores", real(report.cpu_cores)},
          {"cpu_cores_allowed", real(report.cpu_cores_allowed)},
          {"feeding_thread_cpu", real(report.feeding_thread_cpu)},
          {"spinning", real(report.spinning)},
          {"remarks", remarks}};
}

Json Writer::findings(const std::vector<Finding>& all) const {
  return array_of(all, [&](const Finding& finding) {
    Json object = finding_json(finding);
    if (finding.example) object["example"] = interval(*finding.example);
    return object;
  });
}

Json Writer::report(const Diagnosis& diagnosis) const {
  Json object{{"schema", 1}, {"devices", Json::array()}, {"processes", Json::array()}};
  for (const DeviceReport& report : diagnosis.devices) object["devices"].push_back(device(report));
  for (const ProcessReport& report : diagnosis.processes) object["processes"].push_back(process(report));
  for (const UnmatchedProcess& unmatched : diagnosis.unmatched) {
    object["processes"].emplace_back(process({.peak_sampled_bytes = unmatched.peak_sampled_bytes}))["pid"] =
        unmatched.driver_pid;
  }
  object.update({{"phases", array_of(diagnosis.phases, [&](const Phase& each) { return phase(each); })},
                 {"findings", findings(diagnosis.findings)},
                 {"once", findings(diagnosis.once)},
                 {"notes", findings(diagnosis.notes)},
                 {"losses", Json::object()},
                 {"notices", words_for_each(diagnosis.notices)},
                 {"source", or_null(recording_.fact(FactKey::source))},
                 {"ending", or_null(recording_.fact(FactKey::ending))},
                 {"duration_ns", is_timed() ? Json(recording_.extent().length()) : Json()}});
  for (const auto& [name, count] : diagnosis.losses) object["losses"][name] = whole(count);
  return object;
}

}  // namespace

std::string json_report(const Recording& recording, const Diagnosis& diagnosis) {
  Json object = Writer(recording).report(diagnosis);
  object["job"] = diagnosis.job ? job_object(*diagnosis.job) : Json();
  return dump(object);
}

}  // namespace gpuwhy
