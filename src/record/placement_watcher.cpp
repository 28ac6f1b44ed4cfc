#include "record/placement_watcher.hpp"

namespace gpuwhy {

PlacementWatcher::PlacementWatcher(Journal& journal) : journal_(journal) {
  const std::map<uint32_t, Cpus> nodes = numa_nodes();
  for (const auto& [node, cpus] : nodes) {
    for (const int cpu : nodes.size() > 1 ? cpus : Cpus{}) node_of_cpu_[cpu] = node;
  }
}

void PlacementWatcher::learn() {
  const auto entry = journal_.open();
  const Recording& recording = entry.recording;
  for (const Call& call : recording.calls) {
    if (call.kind == CallKind::copy || call.kind == CallKind::copy_async)
      copiers_[call.process].threads.insert(call.thread);
  }
  // Calls can take seconds to arrive, and it is mostly the main thread that copies.
  for (const ProcessId id : recording.processes.ids()) {
    const Process& process = recording.processes[id];
    if (process.tracer_worked && process.end == 0) copiers_[id].threads.insert(static_cast<ThreadId>(process.pid));
  }
  std::vector<Allocation> pinned = recording.allocations;
  std::erase_if(pinned, [](const Allocation& block) { return block.memory != MemoryKind::pinned; });
  std::ranges::stable_sort(pinned, {}, &Allocation::time);
  for (const Allocation& block : pinned) {
    auto& blocks = copiers_[block.process].pinned;
    blocks.erase(block.address);
    if (!block.release) blocks[block.address] = block.bytes;
  }
  std::erase_if(copiers_, [&](const auto& copier) { return recording.processes[copier.first].end != 0; });
  for (auto& [id, copier] : copiers_) copier.pid = recording.processes[id].pid;
}

/// From a few evenly spread pages. /proc/PID/numa_maps would walk all of the process's, under its lock.
std::map<uint32_t, double> PlacementWatcher::pinned_bytes_by_node(const Copier& copier) {
  constexpr uint64_t kPages = 64;
  uint64_t total = 0;
  for (const auto& [address, bytes] : copier.pinned) total += bytes;
  const uint64_t stride = total / kPages;
  if (stride == 0) return {};
  std::vector<uint64_t> addresses;
  uint64_t offset = stride / 2;
  for (const auto& [address, bytes] : copier.pinned) {
    for (; offset < bytes; offset += stride) addresses.push_back(address + offset);
    offset -= bytes;
  }
  std::map<uint32_t, double> by_node;
  for (const int node : page_nodes(copier.pid, addresses)) {
    if (node >= 0) by_node[static_cast<uint32_t>(node)] += static_cast<double>(stride);
  }
  return by_node;
}

void PlacementWatcher::sample(Nanos now) {
  if (node_of_cpu_.empty()) return;
  learn();
  std::vector<Placement> rows;
  for (auto& [id, copier] : copiers_) {
    for (const ThreadId thread : std::set(copier.threads)) {
      const auto node = node_of_cpu_.find(last_cpu(copier.pid, thread).value_or(-1));
      if (node != node_of_cpu_.end()) rows.push_back({now, id, thread, node->second});
      if (node == node_of_cpu_.end()) copier.threads.erase(thread);
    }
    for (const auto& [node, bytes] : pinned_bytes_by_node(copier)) rows.push_back({now, id, 0, node, bytes});
  }
  const auto entry = journal_.open();
  entry.recording.placements.insert(entry.recording.placements.end(), rows.begin(), rows.end());
}

}  // namespace gpuwhy
