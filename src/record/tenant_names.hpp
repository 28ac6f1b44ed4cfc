#pragma once

#include <map>
#include <span>

#include "record/gpu_watcher.hpp"

namespace gpuwhy {

/// Matches the driver's PIDs to processes that have no tracer to say who they are. In doubt, a PID stays unmatched.
class TenantNames {
 public:
  TenantNames(Journal& journal, ProcessTree& tree, Naming naming) : journal_(journal), tree_(tree), naming_(naming) {}

  /// Sets the `process` of each entry of one GPU's list.
  void match(std::span<ProcessSample> listed);

  /// Ends the rows of the processes that no list has had since `time`.
  void forget_unlisted(Nanos time);

 private:
  struct Tenant {
    Nanos last_listed = 0;
    Nanos retry = 0;
    ProcessId id{};
  };

  ProcessId name(pid_t pid);

  Journal& journal_;
  ProcessTree& tree_;
  Naming naming_;
  std::map<pid_t, Tenant> tenants_;
};

}  // namespace gpuwhy
