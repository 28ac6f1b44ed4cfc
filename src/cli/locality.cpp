#include "cli/locality.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include "analyze/hardware.hpp"
#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/subprocess.hpp"
#include "cli/terminal.hpp"
#include "model/names.hpp"
#include "present/text_tables.hpp"
#include "sample/cuda.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy::cli {
namespace {

constexpr size_t kCopyBytes = 64 << 20;

/// By the convention of launchers, a process takes the GPU that has its number on the machine.
std::optional<size_t> local_rank() {
  for (const char* name : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"}) {
    if (const auto rank = parse_integer<size_t>(environment(name))) return rank;
  }
  // A lone task of Slurm's is numbered too, and may be a launcher that uses every GPU.
  const int tasks = parse_integer<int>(environment("SLURM_STEP_NUM_TASKS")).value_or(0);
  return tasks > parse_integer<int>(environment("SLURM_STEP_NUM_NODES")).value_or(tasks)
             ? parse_integer<size_t>(environment("SLURM_LOCALID"))
             : std::nullopt;
}

std::string near_cpus_of_visible() {
  unsetenv("CUDA_INJECTION64_PATH");
  Nvml nvml;
  OpenGpus open = open_gpus(nvml);
  std::vector<Gpu*> used = Cuda().devices_among(open.gpus);
  if (const auto rank = local_rank(); rank && !used.empty()) used = {used[*rank % used.size()]};
  std::set<std::string> places;
  for (const Gpu* gpu : used) places.insert(gpu != nullptr ? gpu->description().near_cpus : "");
  if (places.empty() || places.contains("")) throw Error("The driver does not say which node is nearest to the GPU.");
  if (places.size() > 1)
    throw Error(
        "The visible GPUs are on different nodes: name the one to use in CUDA_VISIBLE_DEVICES, or bind each rank.");
  return *places.begin();
}

std::string link_verdict(Gpu& gpu, double best_rate) {
  const Device& device = gpu.description().device;
  const Sample now = gpu.sample(monotonic_ns(), true).sample;
  const Reading capacity = pcie_capacity(now.pcie_generation, now.pcie_width);
  if (!capacity) return {};
  std::string text = fmt::format("PCIe generation {:.0f} x{:.0f} carries {} each way", *now.pcie_generation,
                                 *now.pcie_width, format_rate(*capacity));
  if (best_rate > *capacity) return text + ", so these copies take another way.";
  text += fmt::format(", and the best copies reach {} of that.", format_share(best_rate / *capacity));
  if (*capacity < *pcie_capacity(device.max_pcie_generation, device.max_pcie_width)) {
    text += fmt::format(" The link could run at generation {:.0f} x{:.0f}: check the slot, the riser and the firmware.",
                        *device.max_pcie_generation, *device.max_pcie_width);
  }
  return text;
}

std::string measure_device(int ordinal, TextStyle style) {
  Nvml nvml;
  OpenGpus open = open_gpus(nvml);
  const Cuda cuda;
  Gpu* gpu = cuda.devices_among(open.gpus).at(static_cast<size_t>(ordinal));
  const Reading near = gpu != nullptr ? gpu->description().device.numa_node : Reading();
  std::map<uint32_t, Cpus> nodes = numa_nodes();
  if (nodes.empty()) nodes[0] = {};

  Table table{{"node", "slowest 5%", "median", "fastest 5%", fmt::format("copies of {}", format_bytes(kCopyBytes))}};
  std::vector<std::string> sentences;
  std::map<uint32_t, double> best;
  for (const auto& [node, cpus] : nodes) {
    if (!cpus.empty() && allowed_of(cpus).empty()) {
      sentences.push_back(fmt::format("Node {} is left out: none of its CPUs is allowed here.", node));
      continue;
    }
    const Confinement on_node(allowed_of(cpus));
    for (const MemoryKind memory : {MemoryKind::pageable, MemoryKind::pinned}) {
      for (const Direction direction : {Direction::to_device, Direction::to_host}) {
        const std::vector<double> rates = cuda.time_copies(ordinal, direction, memory, kCopyBytes);
        best[node] = std::max(best[node], median(rates));
        table.push_back({fmt::format("{}{}", node, nodes.size() > 1 && near == node ? " (near)" : ""),
                         format_rate(quantile(rates, 0.05)), format_rate(median(rates)),
                         format_rate(quantile(rates, 0.95)),
                         fmt::format("{} {}", name_of(memory), name_of(direction))});
      }
    }
  }
  if (best.empty()) throw Error("No node has a CPU that is allowed here.");
  const auto [slowest, fastest] = std::ranges::minmax_element(best, {}, [](const auto& node) { return node.second; });
  if (gpu != nullptr) sentences.push_back(link_verdict(*gpu, fastest->second));
  if (const double loss = 1 - (slowest->second / fastest->second); loss >= limits::kFinding) {
    sentences.push_back(fmt::format(
        "From node {} they are {} slower than from node {}; `gpuwhy run --bind` keeps a program near its GPU.",
        slowest->first, format_share(loss), fastest->first));
  }

  Page page(style);
  page.put(gpu != nullptr ? device_label(gpu->description().device) + "  " + gpu->description().name
                          : fmt::format("CUDA device {}", ordinal),
           Tone::strong)
      .end_line();
  page.table(table);
  page.paragraph("  ", fmt::to_string(fmt::join(sentences, " ")));
  return page.text();
}

}  // namespace

Cpus choose_near_cpus() {
  try {
    if (numa_nodes().size() < 2) throw Error("This machine has one NUMA node.");
    const std::string near = ask_in_subprocess(near_cpus_of_visible);
    Cpus cpus = allowed_of(parse_cpus(near));
    if (cpus.empty()) throw Error("None of the CPUs near the GPU (" + near + ") is allowed here.");
    say("bound to CPUs " + format_cpus(cpus) + ", near the GPU");
    return cpus;
  } catch (const Error& error) {
    say(std::string("not bound. ") + error.what());
    return {};
  }
}

bool print_bandwidth() {
  const size_t count = std::stoul(ask_in_subprocess([] {
    std::vector<Gpu> none;
    return std::to_string(Cuda().devices_among(none).size());
  }));
  const TextStyle style = style_for(STDOUT_FILENO);
  bool all = true;
  for (int ordinal = 0; ordinal < static_cast<int>(count); ++ordinal) {
    try {
      print((ordinal > 0 ? "\n" : "") + ask_in_subprocess([&] { return measure_device(ordinal, style); }));
    } catch (const Error& error) {
      say(fmt::format("CUDA device {} was not measured. {}", ordinal, error.what()));
      all = false;
    }
  }
  return all;
}

}  // namespace gpuwhy::cli
