#include "analyze/account/tenants.hpp"

namespace gpuwhy {

void TenantAccount::add(const Segment& segment, Interval steady) {
  const Recording& recording = segment.recording;
  if (!first_sample_ && !recording.samples.empty()) first_sample_ = recording.samples.front().time;
  ProcessId last{};
  for (const ProcessSample& sample : segment.owned(recording.process_samples)) {
    if (sample.process != std::exchange(last, sample.process)) placed_.insert(sample.process);
  }
  for (const ProcessSample* sample : segment.process_samples[device_]) {
    Listed& entry = listed_.try_emplace(sample->driver_pid, Listed{sample->time}).first->second;
    if (sample->process != ProcessId::none) entry.process = sample->process;
    entry.in_steady_part |= steady.contains(sample->time);
    entry.computed |= steady.contains(sample->time) && sample->utilization_pct.value_or(0) > 0;
    if (const double bytes = std::fmax(*sample->memory_bytes, *sample->peak_memory_bytes); bytes >= 0)
      entry.peak_bytes = std::max(entry.peak_bytes.value_or(0), static_cast<uint64_t>(bytes));
  }
}

std::set<ProcessId> TenantAccount::users(const Recording& recording) const {
  std::set<ProcessId> users;
  if (recording.processes.empty()) return users;
  std::set<ProcessId> placed = placed_;
  for (const Stream& stream : recording.streams.rows()) {
    if (stream.device != DeviceId::none) placed.insert(stream.process);
    if (stream.device == device_) users.insert(stream.process);
  }
  // With no trace, a process that opened a GPU may be on any.
  for (const ProcessId id : recording.processes.ids()) {
    if (recording.processes[id].opened_gpu && !recording.processes[id].tracer_worked && !placed.contains(id))
      users.insert(id);
  }
  return users;
}

Tenants TenantAccount::tenants(const Recording& recording) const {
  Tenants tenants;
  std::set<ProcessId> unmatched = users(recording);
  for (const auto& [pid, entry] : listed_) {
    if (entry.process == ProcessId::none) continue;
    tenants.own[pid] = entry.process;
    unmatched.erase(entry.process);
  }
  // One process that the driver does not list, and one stranger that came after it began, are the same.
  // One that was watched from outside had begun already, and is not even known to have a context.
  if (unmatched.size() == 1 && !recording.fact(FactKey::watch)) {
    const Nanos began = recording.processes[*unmatched.begin()].start;
    const auto is_new = [&](const auto& entry) {
      const bool there_before = entry.second.first <= std::max(began, first_sample_.value_or(began));
      return entry.second.process == ProcessId::none && (!there_before || listed_.size() == 1);
    };
    if (std::ranges::count_if(listed_, is_new) == 1)
      tenants.own[std::ranges::find_if(listed_, is_new)->first] = unmatched.extract(unmatched.begin()).value();
  }

  size_t strangers = 0;
  size_t computing = 0;
  for (const auto& [pid, entry] : listed_) {
    strangers += entry.in_steady_part && !tenants.own.contains(pid) ? 1 : 0;
    computing += entry.computed && !tenants.own.contains(pid) ? 1 : 0;
  }
  tenants.others = strangers - std::min(strangers, unmatched.size());
  tenants.others_computed = computing > unmatched.size();
  return tenants;
}

}  // namespace gpuwhy
