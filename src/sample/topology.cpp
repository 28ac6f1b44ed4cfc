#include "sample/topology.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {
namespace {

std::string sysfs_path(const std::string& below) {
  const std::string chosen = environment("GPUWHY_SYSFS");
  return (chosen.empty() ? "/sys" : chosen) + "/" + below;
}

std::string read_sysfs(const std::string& below) { return read_file(sysfs_path(below)).value_or(""); }

cpu_set_t own_affinity() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  return cpus;
}

}  // namespace

Cpus parse_cpus(std::string_view list) {
  constexpr int kMostCpus = 1 << 16;
  Cpus cpus;
  for (const std::string_view range : split(list, ",\n")) {
    const size_t dash = range.find('-');
    const auto first = parse_integer<int>(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer<int>(range.substr(dash + 1));
    if (!first || !last || *last < *first || *last >= kMostCpus || (!cpus.empty() && *first <= cpus.back())) return {};
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::string format_cpus(const Cpus& cpus) {
  std::string list;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    list += fmt::format("{}{}", list.empty() ? "" : ",", cpus[first]);
    if (last > first) list += fmt::format("-{}", cpus[last]);
  }
  return list;
}

std::string kernel_module_version() { return printable(trim(read_sysfs("module/nvidia/version"))); }

size_t count_gpus_on_bus() {
  size_t count = 0;
  std::error_code ignored;
  for (const auto& device : std::filesystem::directory_iterator(sysfs_path("bus/pci/devices"), ignored)) {
    const bool nvidia = read_file(device.path() / "vendor").value_or("").starts_with("0x10de");
    count +=
        nvidia && read_file(device.path() / "class").value_or("").starts_with("0x03") ? 1 : 0;  // A display controller.
  }
  return count;
}

std::map<uint32_t, Cpus> numa_nodes() {
  std::map<uint32_t, Cpus> nodes;
  for (const int node : parse_cpus(read_sysfs("devices/system/node/online"))) {
    Cpus cpus = parse_cpus(read_sysfs(fmt::format("devices/system/node/node{}/cpulist", node)));
    if (!cpus.empty()) nodes[static_cast<uint32_t>(node)] = std::move(cpus);
  }
  return nodes;
}

std::optional<uint32_t> pci_node(const std::string& pci_bus) {
  return parse_integer<uint32_t>(trim(read_sysfs("bus/pci/devices/" + pci_bus + "/numa_node")));
}

Cpus allowed_of(const Cpus& cpus) {
  const cpu_set_t allowed = own_affinity();
  Cpus both = cpus;
  std::erase_if(both, [&](int cpu) { return !CPU_ISSET(cpu, &allowed); });
  return both;
}

std::optional<int> last_cpu(pid_t pid, ThreadId thread) {
  const auto status = parse_status(read_file(proc_path(pid, fmt::format("task/{}/stat", thread))).value_or(""));
  return status && status->state != 'Z' ? status->cpu : std::nullopt;
}

std::vector<int> page_nodes(pid_t pid, std::span<const uint64_t> addresses) {
  // Given no nodes to move to, move_pages only reports.
  std::vector<int> nodes(addresses.size(), -1);
  if (syscall(SYS_move_pages, pid, addresses.size(), addresses.data(), nullptr, nodes.data(), 0) != 0)
    nodes.assign(nodes.size(), -1);
  return nodes;
}

HostMemory host_memory() {
  const std::string text = read_file("/proc/meminfo").value_or("");
  const auto words = split(text, " \n");
  const auto bytes = [&](std::string_view name) {
    const auto word = std::ranges::find(words, name);
    const auto kibibytes = words.end() - word > 1 ? parse_integer<uint64_t>(word[1]) : std::nullopt;
    return kibibytes ? Reading(static_cast<double>(*kibibytes) * 1024) : Reading();
  };
  return {bytes("MemTotal:"), *bytes("MemTotal:") - *bytes("MemAvailable:")};
}

Confinement::Confinement(const Cpus& cpus) {
  if (cpus.empty()) return;
  cpu_set_t wanted{};
  for (const int cpu : cpus) CPU_SET(cpu, &wanted);
  before_ = own_affinity();
  if (sched_setaffinity(0, sizeof wanted, &wanted) != 0) throw system_error("cannot run on CPUs " + format_cpus(cpus));
}

Confinement::~Confinement() {
  if (before_) sched_setaffinity(0, sizeof *before_, &*before_);
}

}  // namespace gpuwhy
