#include "record/tenant_names.hpp"

#include "sample/identity.hpp"

namespace gpuwhy {
namespace {

/// Reading a process's mappings takes its lock for a moment, so one that failed the check is not asked at every poll.
constexpr Nanos kRetryPeriod = kSecond;

}  // namespace

void TenantNames::match(std::span<ProcessSample> listed) {
  // In a container, one PID that is not here shows that the driver uses the host's numbers, and then any that is here
  // is so by chance. A process that has just ended looks the same, which only delays the others' names.
  const auto is_absent = [](const ProcessSample& entry) {
    return !process_status(static_cast<pid_t>(entry.driver_pid));
  };
  for (ProcessSample& entry : listed) {
    const auto pid = static_cast<pid_t>(entry.driver_pid);
    Tenant& tenant = tenants_[pid];
    tenant.last_listed = entry.time;
    if (tenant.id == ProcessId::none && entry.time >= tenant.retry &&
        (naming_ == Naming::everyone || tree_.find(pid) != ProcessId::none)) {
      tenant.retry = entry.time + kRetryPeriod;
      if ((in_host_pid_namespace() || std::ranges::none_of(listed, is_absent)) && is_gpu_client(pid))
        tenant.id = name(pid);
    }
    entry.process = tenant.id;
  }
}

ProcessId TenantNames::name(pid_t pid) {
  const ProcessId id = tree_.identify(pid);
  const std::string user = naming_ != Naming::by_tracers ? process_user(pid) : "";
  auto entry = journal_.open();
  Process& process = entry.recording.processes.edit(id);
  process.opened_gpu = true;
  process.user = entry.string(user);
  return id;
}

void TenantNames::forget_unlisted(Nanos time) {
  std::erase_if(tenants_, [&](const auto& tenant) {
    const bool gone = tenant.second.last_listed < time;
    if (gone && naming_ == Naming::everyone) tree_.remove(tenant.first);
    return gone;
  });
}

}  // namespace gpuwhy
