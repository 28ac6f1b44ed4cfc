// The host's NUMA nodes and memory. GPUWHY_SYSFS names a folder to read in place of /sys.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/types.hpp"

namespace gpuwhy {

/// CPU numbers, in ascending order.
using Cpus = std::vector<int>;

/// From and to Linux's notation, "0-23,48-71". Text that is not such a list gives no CPUs.
Cpus parse_cpus(std::string_view list);
std::string format_cpus(const Cpus& cpus);

/// The version of NVIDIA's kernel module; empty where it is not loaded.
std::string kernel_module_version();

/// How many NVIDIA GPUs the PCI bus has, whether or not a driver serves them. A container sees the host's.
size_t count_gpus_on_bus();

/// The CPUs of each node that has any.
std::map<uint32_t, Cpus> numa_nodes();

/// The node that a PCI device hangs on, where the firmware says.
std::optional<uint32_t> pci_node(const std::string& pci_bus);

/// Those of `cpus` that this thread may run on.
Cpus allowed_of(const Cpus& cpus);

/// The CPU that a thread last ran on.
std::optional<int> last_cpu(pid_t pid, ThreadId thread);

/// The node of the page at each address of a process, or a negative number. It moves nothing and touches no page.
std::vector<int> page_nodes(pid_t pid, std::span<const uint64_t> addresses);

struct HostMemory {
  Reading total_bytes;
  Reading used_bytes;  ///< Without the caches that the kernel would give up.
};

HostMemory host_memory();

/// Confines this thread, and so the processes that it starts meanwhile, to `cpus`. With none, it does nothing.
class Confinement {
 public:
  /// Throws `Error`.
  explicit Confinement(const Cpus& cpus);
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;
  ~Confinement();

 private:
  std::optional<cpu_set_t> before_;
};

}  // namespace gpuwhy
