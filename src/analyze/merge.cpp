#include "analyze/merge.hpp"

#include <functional>

#include "analyze/statistics.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kListed = 10;

/// Beyond this many rows of a table, the smallest are dropped.
constexpr size_t kMostRows = 10'000;

Reading sum(Reading a, Reading b) { return a && b ? Reading(*a + *b) : a ? a : b; }
Reading larger(Reading a, Reading b) { return a && (!b || *a >= *b) ? a : b; }

template <class Weight>
Reading mean(Reading a, Weight a_weight, Reading b, Weight b_weight) {
  if (!a || !b) return a ? a : b;
  return *a + ((*b - *a) * ratio(b_weight, a_weight + b_weight));
}

void merge(IntervalSet& whole, const IntervalSet& later) {
  for (const Interval& time : later) {
    const Nanos reached = whole.empty() ? -kForever : whole.intervals().back().end;
    if (time.end > reached) whole.append({std::max(time.start, reached), time.end});
  }
}

/// Joins the rows with one `key` by `add`, and puts the largest first.
template <class Row, class Key, class Add, class Size>
void merge_rows(std::vector<Row>& whole, const std::vector<Row>& later, Key key, Add add, Size size) {
  std::map<std::decay_t<std::invoke_result_t<Key, const Row&>>, size_t> places;
  for (size_t i = 0; i < whole.size(); ++i) places[std::invoke(key, whole[i])] = i;
  for (const Row& row : later) {
    if (const auto place = places.find(std::invoke(key, row)); place != places.end()) {
      add(whole[place->second], row);
    } else {
      whole.push_back(row);
    }
  }
  std::ranges::sort(whole, std::greater<>(), size);
  whole.resize(std::min(whole.size(), kMostRows));
}

template <class Total>
void add_run(Total& whole, const Total& later) {
  whole.count += later.count;
  whole.total_ns += later.total_ns;
  if constexpr (requires { whole.bytes; }) whole.bytes = *whole.bytes + *later.bytes;
}

void merge(std::vector<LineTotal>& whole, const std::vector<LineTotal>& later) {
  merge_rows(
      whole, later, &LineTotal::where, [](LineTotal& a, const LineTotal& b) { a.value += b.value; }, &LineTotal::value);
}

void merge(std::vector<Gap>& whole, const std::vector<Gap>& later) {
  whole.insert(whole.end(), later.begin(), later.end());
  std::ranges::sort(whole, std::greater<>(), [](const Gap& gap) { return gap.time.length(); });
  whole.resize(std::min(whole.size(), kListed));
}

void merge(std::vector<std::string>& whole, const std::vector<std::string>& later) {
  for (const std::string& sentence : later) {
    if (std::ranges::find(whole, sentence) == whole.end()) whole.push_back(sentence);
  }
}

void merge(Steps& whole, const Steps& later) {
  if (later.count() > whole.count() / 2) {
    whole.median_ns = later.median_ns;
    whole.operations = later.operations;
  }
  if (!whole.slow_every) whole.slow_every = later.slow_every;
  whole.unlisted += later.count();
  whole.slow += later.slow;
  whole.slow_excess_ns += later.slow_excess_ns;
  merge(whole.slowest, later.slowest);
}

void merge(TraceSummary& whole, const TraceSummary& later) {
  for (const auto count :
       {&TraceSummary::kernels, &TraceSummary::graphs, &TraceSummary::copies, &TraceSummary::memsets})
    whole.*count += later.*count;
  if (later.steady_ns > 0)
    whole.steady = {whole.steady_ns > 0 ? whole.steady.start : later.steady.start, later.steady.end};
  for (const auto time : {&TraceSummary::kernel_ns, &TraceSummary::span_ns, &TraceSummary::busy_ns,
                          &TraceSummary::comm_ns, &TraceSummary::comm_hidden_ns, &TraceSummary::steady_ns,
                          &TraceSummary::steady_busy_ns, &TraceSummary::untraced_ns, &TraceSummary::graph_tracing_ns}) {
    whole.*time += later.*time;
  }
  for (const auto& [cause, time] : later.idle_ns) whole.idle_ns[cause] += time;
  for (const auto& [cause, time] : later.steady_idle_ns) whole.steady_idle_ns[cause] += time;
  whole.tracer_ns = sum(whole.tracer_ns, later.tracer_ns);
  merge(whole.traced, later.traced);
  merge(whole.longest_gaps, later.longest_gaps);
  if (later.steps) merge(whole.steps ? *whole.steps : whole.steps.emplace(), *later.steps);
  whole.stalls.count += later.stalls.count;
  whole.stalls.total_ns += later.stalls.total_ns;
  merge(whole.stalls.longest, later.stalls.longest);

  merge_rows(whole.top_kernels, later.top_kernels, &KernelTotal::name, add_run<KernelTotal>, &KernelTotal::total_ns);
  merge_rows(
      whole.copy_totals, later.copy_totals,
      [](const CopyTotal& total) { return std::pair(total.direction, total.host_memory); }, add_run<CopyTotal>,
      &CopyTotal::total_ns);
  merge_rows(
      whole.range_totals, later.range_totals, &RangeTotal::name,
      [](RangeTotal& a, const RangeTotal& b) {
        a = {a.name, a.count + b.count, a.host_ns + b.host_ns, a.gpu_ns + b.gpu_ns};
      },
      &RangeTotal::gpu_ns);
  merge(whole.gpu_ns_by_line, later.gpu_ns_by_line);
}

void merge(LinkReport& whole, uint64_t samples, const LinkReport& later, uint64_t later_samples) {
  if (later.nvlink_use > whole.nvlink_use) {
    whole.nvlink_use = later.nvlink_use;
    whole.nvlink_answer = later.nvlink_answer;
  }
  merge_rows(
      whole.nvlinks, later.nvlinks, [](const NvLinkReport& row) { return row.link.number; },
      [&](NvLinkReport& a, const NvLinkReport& b) {
        a.active = b.active;
        for (const auto total : {&NvLinkReport::tx_bytes, &NvLinkReport::rx_bytes, &NvLinkReport::errors})
          a.*total = sum(a.*total, b.*total);
        a.tx_bytes_per_s.merge(b.tx_bytes_per_s);
        a.rx_bytes_per_s.merge(b.rx_bytes_per_s);
      },
      [](const NvLinkReport& row) { return ~row.link.number; });
  merge_rows(whole.peer_copies, later.peer_copies, &PeerTotal::peer, add_run<PeerTotal>, &PeerTotal::total_ns);
  if (!later.copy_spreads.empty()) whole.copy_spreads = later.copy_spreads;
  whole.pcie_generation = larger(whole.pcie_generation, later.pcie_generation);
  whole.pcie_width = larger(whole.pcie_width, later.pcie_width);
  whole.far_thread_share = mean(whole.far_thread_share, samples, later.far_thread_share, later_samples);
  whole.far_memory_share = mean(whole.far_memory_share, samples, later.far_memory_share, later_samples);
}

void merge(DeviceReport& whole, const DeviceReport& later) {
  const auto weight = [](const DeviceReport& report) { return report.trace ? report.trace->steady_ns : 0; };
  if (weight(later) > weight(whole) / 2 || (whole.remarks.empty() && weight(whole) == 0)) {
    whole.limit = later.limit;
    whole.remarks = later.remarks;
  }
  merge(whole.links, whole.samples.count, later.links, later.samples.count);
  if (weight(whole) == 0 && weight(later) > 0) whole.steady_samples = {};
  if (weight(whole) == 0 || weight(later) > 0) whole.steady_samples.merge(later.steady_samples);
  whole.samples.merge(later.samples);
  if (later.trace) merge(whole.trace ? *whole.trace : whole.trace.emplace(), *later.trace);
  merge(whole.idle_ns_by_line, later.idle_ns_by_line);
}

void merge(ProcessReport& whole, uint64_t samples, const ProcessReport& later, uint64_t later_samples) {
  const auto peak = [](const ProcessReport& report) {
    return std::max(report.peak_allocated_bytes, report.peak_lower_bound_bytes);
  };
  const auto ran_out = [](const ProcessReport& report) {
    return !report.memory_remarks.empty() && report.memory_remarks.front().starts_with("Out of memory");
  };
  if (ran_out(later) || (peak(later) > peak(whole) && !ran_out(whole))) whole.memory_remarks = later.memory_remarks;
  if (peak(later) > peak(whole)) {
    whole.peak_allocated_bytes = later.peak_allocated_bytes;
    whole.peak_lower_bound_bytes = later.peak_lower_bound_bytes;
    whole.peak_device = later.peak_device;
    whole.peak_time = later.peak_time;
    whole.peak_bytes_by_line = later.peak_bytes_by_line;
  }
  whole.peak_sampled_bytes = std::max(whole.peak_sampled_bytes, later.peak_sampled_bytes);
  whole.cpu_cores_allowed = later.cpu_cores_allowed;
  for (const auto share : {&ProcessReport::cpu_cores, &ProcessReport::feeding_thread_cpu, &ProcessReport::spinning}) {
    whole.*share = mean(whole.*share, samples, later.*share, later_samples);
  }
  if (later_samples >= samples / 2) whole.host_remarks = later.host_remarks;
}

/// The report with that id, which is added if there is none.
template <class Report, class Id>
Report& report_of(std::vector<Report>& reports, Id Report::* member, Id id) {
  const auto found = std::ranges::find(reports, id, member);
  if (found != reports.end()) return *found;
  reports.emplace_back().*member = id;
  return reports.back();
}

}  // namespace

void merge(Diagnosis& whole, Diagnosis later) {
  const auto samples = [](const Diagnosis& diagnosis) -> uint64_t {
    return 1 + (diagnosis.devices.empty() ? 0 : diagnosis.devices.front().samples.count);
  };
  for (const ProcessReport& report : later.processes) {
    merge(report_of(whole.processes, &ProcessReport::process, report.process), samples(whole), report, samples(later));
  }
  whole.devices.resize(later.devices.size());  // Every stretch has all the GPUs, in one order.
  for (size_t i = 0; i < later.devices.size(); ++i) {
    whole.devices[i].device = later.devices[i].device;
    merge(whole.devices[i], later.devices[i]);
  }
  for (const UnmatchedProcess& process : later.unmatched) {
    auto& peak = report_of(whole.unmatched, &UnmatchedProcess::driver_pid, process.driver_pid).peak_sampled_bytes;
    peak = std::max(peak, process.peak_sampled_bytes);
  }
  whole.losses = std::move(later.losses);  // Every stretch has all the remarks.
  merge(whole.notices, later.notices);
}

}  // namespace gpuwhy
