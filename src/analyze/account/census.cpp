#include "analyze/account/census.hpp"

#include <set>

namespace gpuwhy {

void Census::add(const Segment& segment) {
  const Recording& recording = segment.recording;
  extent = segment.extent;
  if (!origin && !recording.anchors.empty()) origin = recording.anchors.front().time;
  has_operations |= !recording.operations.empty();
  has_samples |= !recording.samples.empty();
  has_host_samples |= !recording.host_samples.empty();
  has_usage |= !recording.usage.empty();
  has_migrations |= !recording.migrations.empty();
  for (auto call = recording.calls.begin(); call != recording.calls.end() && !first_launch; ++call) {
    if (call->kind == CallKind::launch && call->result == 0) first_launch = *call;
  }
  for (const Allocation& allocation : recording.allocations) {
    if (allocation.memory == MemoryKind::managed && !allocation.release)
      largest_managed_bytes = std::max(largest_managed_bytes, allocation.bytes);
  }
  if (has_operations && has_stacks) return;
  const StackReader& stacks = segment.host.stacks();
  for (const HostSample& sample : segment.owned(recording.host_samples)) {
    has_stacks |= sample.stack != StackId::none;
    if (!has_operations && sample.state == ThreadState::running && stacks.purpose(sample.stack) != Role::importing)
      computing.add(stacks, sample.stack);
  }
}

bool Census::would_be_traced(const Recording& recording) const {
  const auto untraced = [](const Process& process) { return process.opened_gpu && !process.tracer_worked; };
  const auto lasts = [](const Traced& traced) { return traced.end > traced.start; };
  const bool blind = !has_operations && recording.selection.empty() && first_launch;
  return std::ranges::any_of(recording.traced.rows(), lasts) && !blind &&
         std::ranges::none_of(recording.processes.rows(), untraced);
}

void Census::report(const Recording& recording, Diagnosis& diagnosis) const {
  for (const Loss& loss : recording.losses) {
    Reading& total = diagnosis.losses.try_emplace(recording.text(loss.name), 0).first->second;
    total = *total + *loss.count;  // One unknown count makes the sum unknown.
  }
  std::set<StringId> said;
  for (const Notice& notice : recording.notices) {
    if (said.insert(notice.text).second)
      diagnosis.notices.push_back(Statement("recorded").text("text", recording.text(notice.text)));
  }
  std::vector<int32_t> quiet;
  for (const ProcessId id : recording.processes.ids()) {
    if (recording.fact(FactKey::launched, id)) quiet.push_back(recording.processes[id].pid);
  }
  if (!quiet.empty())
    diagnosis.notices.push_back(Statement("launched-nothing").ids("processes", Quantity::Unit::processes, quiet));
  if (recording.has_lost(LossKind::last_seconds)) diagnosis.notices.emplace_back("no-end");
  if (!first_launch || has_operations || !recording.selection.empty()) return;
  const auto covers = [&](const Traced& traced) { return first_launch->end <= traced.end; };
  const auto cupti = recording.fact(FactKey::cupti_path, first_launch->process);
  if (cupti && std::ranges::any_of(recording.traced.rows(), covers)) {
    diagnosis.notices.push_back(
        Statement("kernels-untimed")
            .text("cupti", *cupti)
            .text("version", recording.fact(FactKey::cupti_version, first_launch->process).value_or("")));
  }
}

}  // namespace gpuwhy
