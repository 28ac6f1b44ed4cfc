#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/locality.hpp"
#include "cli/subprocess.hpp"
#include "cli/terminal.hpp"
#include "import/load.hpp"
#include "model/names.hpp"
#include "present/watch_text.hpp"
#include "record/child.hpp"
#include "record/recorder.hpp"
#include "sample/cuda.hpp"
#include "sample/gpm.hpp"
#include "sample/gpu_processes.hpp"
#include "sample/identity.hpp"
#include "sample/xid.hpp"

namespace gpuwhy::cli {
namespace {

constexpr const char* kNotGiven = "The driver does not give it for this GPU.";

class Checklist {
 public:
  explicit Checklist(TextStyle style) : page_(style) {}

  void yes(std::string_view what) { page_.paragraph("  yes  ", what, Tone::plain, Tone::good); }

  void no(std::string_view what, std::string_view why) {
    page_.paragraph("  no   ", what, Tone::strong, Tone::bad);
    page_.paragraph("       ", why);
  }

  /// It holds where there is no `obstacle`.
  void check(std::string_view what, std::string_view obstacle) { obstacle.empty() ? yes(what) : no(what, obstacle); }

  Page& page() { return page_; }

 private:
  Page page_;
};

bool in_container() {
  return !in_host_pid_namespace() || access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
         !environment("APPTAINER_CONTAINER").empty() || !environment("SINGULARITY_CONTAINER").empty();
}

/// What the rest of the machine says of why NVML gave no GPU.
std::string why_no_gpu(const std::string& failure) {
  const bool no_library = contains(failure, "was not found");
  const std::string module = kernel_module_version();
  if (on_wsl()) return failure + " Under WSL 2 the driver is Windows's: install or update that, and none inside Linux.";
  if (module.empty() && count_gpus_on_bus() == 0 && (no_library || contains(failure, "not loaded")))
    return "This machine has no NVIDIA GPU.";
  if (module.empty())
    return no_library ? "This machine has an NVIDIA GPU and no driver. Install NVIDIA's driver, and reboot." : failure;
  if (no_library && in_container()) {
    return "The host has a GPU and a driver, but this container was started without GPU access. Start it with `docker "
           "run --gpus all` "
           "or `apptainer run --nv`, or ask Kubernetes for `nvidia.com/gpu`.";
  }
  return fmt::format("{} The kernel module is version {}.",
                     no_library ? "libnvidia-ml.so.1 is missing: install the driver's libraries." : failure, module);
}

/// For each thing to measure, why it cannot be on this GPU; or nothing.
std::vector<std::pair<const char*, std::string>> obstacles(Gpu& gpu) {
  const Device& device = gpu.description().device;
  gpu.measure_pcie(monotonic_ns());
  const Gpu::Readings readings = gpu.sample(monotonic_ns(), true);
  const Sample& sample = readings.sample;
  if (readings.lost) return {{"anything", "The driver has lost this GPU: see `sudo dmesg`, and reset it or reboot."}};
  const std::vector<ProcessSample> listed = gpu.processes().sample(monotonic_ns(), true, kForever);
  const bool sized =
      gpu.processes().answers() && !on_wsl() &&
      (listed.empty() || std::ranges::any_of(listed, [](const auto& entry) { return entry.memory_bytes.known(); }));
  const bool mig = device.mig_instance >= 0;
  const auto unless = [](auto given, const std::string& why = kNotGiven) { return given ? "" : why; };
  const bool links_up =
      std::ranges::any_of(readings.nvlinks, [](const NvLinkSample& link) { return link.active == 1; });
  return {{"utilization",
           unless(sample.utilization_pct,
                  mig ? "The driver has none for a MIG instance. `gpuwhy run` traces its busy time." : kNotGiven)},
          {"memory",
           device.shares_memory ? "It has none of its own, so the host's is shown." : unless(sample.memory_used_bytes)},
          {"clocks", unless(sample.sm_clock_mhz)},
          {"temperature", unless(sample.temperature_c)},
          {"power", unless(sample.power_w, readings.implausible_watts ? "The driver gives an implausible " +
                                                                            figure(readings.implausible_watts, " W.")
                                                                      : kNotGiven)},
          {"throttle reasons", unless(sample.clock_reasons)},
          {"true SM and tensor activity",
           unless(sample.sm_active_pct,
                  *device.compute_capability < 9
                      ? "It takes a Hopper GPU or later. `gpuwhy run` judges by kernels' shapes and names."
                      : kNotGiven)},
          {"each process's memory", unless(sized, std::string(on_wsl() ? "WSL hides it." : kNotGiven) +
                                                      " `gpuwhy run` counts a program's allocations.")},
          {"each process's peak as the driver keeps it",
           unless(gpu.processes().accounting(),
                  std::string("`watch` samples the peak instead.") +
                      (mig || on_wsl() ? "" : " To turn accounting on: sudo nvidia-smi -am 1"))},
          {"PCIe traffic", unless(sample.pcie_rx_bytes_per_s)},
          {"NVLink traffic",
           unless(std::ranges::any_of(readings.nvlinks, [](const NvLinkSample& link) { return link.tx_bytes.known(); }),
                  mig                        ? "A MIG instance has no NVLink."
                  : device.nvlink_count == 0 ? "The GPU has no NVLink."
                  : *device.nvlink_count > 0 && !links_up
                      ? "None of its links is up: they need a bridge or a switch, and a second GPU."
                      : kNotGiven)},
          {"the nearest NUMA node",
           unless(device.numa_node, "Neither the driver nor the firmware names one, so there is no NUMA advice.")}};
}

void check_gpus(Checklist& list, std::vector<Gpu>& gpus) {
  struct Measure {
    std::string what;
    std::map<std::string, std::vector<std::string>> lacking;  ///< The GPUs, by the reason.
  };
  std::vector<Measure> measures;
  std::this_thread::sleep_for(std::chrono::nanoseconds(Gpm::kShortestSpacing));
  for (Gpu& gpu : gpus) {
    for (const auto& [what, why] : obstacles(gpu)) {
      auto measure = std::ranges::find(measures, what, &Measure::what);
      if (measure == measures.end()) measure = measures.insert(measure, {what});
      if (!why.empty()) measure->lacking[why].push_back(device_label(gpu.description().device));
    }
  }
  std::vector<std::string> everywhere;
  for (const Measure& measure : measures) {
    if (measure.lacking.empty()) everywhere.push_back(measure.what);
  }
  if (!everywhere.empty()) list.yes(fmt::to_string(fmt::join(everywhere, ", ")));
  for (const Measure& measure : measures) {
    for (const auto& [why, where] : measure.lacking)
      list.no(
          where.size() == gpus.size() ? measure.what : fmt::format("{} on {}", measure.what, fmt::join(where, ", ")),
          why);
  }
}

std::string examine_sampling(TextStyle style) {
  Nvml nvml;
  OpenGpus open = open_gpus(nvml);
  if (open.gpus.empty()) throw Error(fmt::to_string(fmt::join(open.problems, " ")));
  Checklist list(style);
  list.page().paragraph("",
                        fmt::format("Driver {}{}{}", nvml.driver_version(), on_wsl() ? ", under WSL" : "",
                                    in_container() ? ", in a container" : ""),
                        Tone::strong);
  for (const Gpu& gpu : open.gpus) {
    const Device& device = gpu.description().device;
    std::string text = gpu.description().name + ", " + bytes_figure(device.memory_bytes);
    if (device.max_pcie_generation)
      text += fmt::format(", PCIe gen {:.0f} x{}", *device.max_pcie_generation, figure(device.max_pcie_width, ""));
    if (device.numa_node)
      text += fmt::format(", node {:.0f} (CPUs {})", *device.numa_node, gpu.description().near_cpus);
    list.page().paragraph("  " + device_label(device) + "  ", text, Tone::plain, Tone::strong);
  }
  for (const std::string& problem : open.problems) list.page().paragraph("  ", problem, Tone::bad);
  list.page().skip_line();
  list.page().put("What can be measured", Tone::strong).end_line();
  check_gpus(list, open.gpus);
  list.check("Xid errors", XidListener(nvml, open.gpus).listening()
                               ? ""
                               : "The driver sends no events here; `sudo dmesg` shows them.");
  list.check("the user and command of every process",
             in_host_pid_namespace()
                 ? ""
                 : "In a container the driver may give the host's PIDs, which stay unnamed. Start it with --pid=host.");
  return list.page().text();
}

std::string examine_cuda() {
  Nvml nvml;
  OpenGpus open = open_gpus(nvml);
  const Cuda cuda;
  std::vector<std::string> labels;
  for (const Gpu* gpu : cuda.devices_among(open.gpus))
    labels.push_back(gpu != nullptr ? device_label(gpu->description().device) : "a GPU that is not sampled");
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format("programs for CUDA up to {}, on {}{}", cuda.version(), fmt::join(labels, ", "),
                     visible != nullptr ? fmt::format(" (CUDA_VISIBLE_DEVICES={})", visible) : "");
}

/// Records a few kernels as `gpuwhy run` would, since nothing less shows that this CUPTI suits this GPU and driver.
std::string examine_tracing() {
  const Fd file(memfd_create("recording", MFD_CLOEXEC));
  Recorder recorder(Fd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)), {.trace = TraceMode::full});
  Child child({installed_path("lib/gpuwhy/probe")}, recorder.tracer_environment());
  recorder.start(child.pid());
  while (recorder.record_until_readable(child.fd()) && !child.handle_signals()) {
  }
  recorder.finish(child.ending(), true);

  const Recording recording = load(fmt::format("/proc/self/fd/{}", file.get()));
  std::string cupti = "CUPTI";
  for (const ProcessId id : recording.processes.ids()) {
    if (const auto path = recording.fact(FactKey::cupti_path, id))
      cupti = fmt::format("{} (version {})", *path, recording.fact(FactKey::cupti_version, id).value_or("unknown"));
  }
  if (std::ranges::count(recording.operations, OperationKind::kernel, &Operation::kind) > 0) return cupti;
  for (const Notice& notice : recording.notices) {
    if (notice.process != ProcessId::none || recording.traced.empty())
      throw Error(recording.text(notice.text) +
                  " A program that brings its own CUPTI, as PyTorch does, may still be traced.");
  }
  if (parse_ending(child.ending()) != Ending::succeeded)
    throw Error("A small test program " + child.ending() + ". The GPU may be full, or another's alone.");
  throw Error(cupti + " timed no kernel. It may be too old for this GPU; GPUWHY_CUPTI chooses another.");
}

bool cuda_starts() {
  try {
    return !ask_in_subprocess([] { return Cuda().version(); }).empty();
  } catch (const Error&) {
    return false;
  }
}

int examine() {
  const TextStyle style = style_for(STDOUT_FILENO);
  Checklist list(style);
  try {
    print(ask_in_subprocess([&] { return examine_sampling(style); }));
  } catch (const Error& error) {
    list.page().paragraph("", cuda_starts() ? "CUDA runs here, but no GPU can be sampled." : "CUDA cannot run here.",
                          Tone::strong);
    list.page().paragraph("", why_no_gpu(error.what()));
    list.page().skip_line();
    list.yes("Recordings from other machines can still be read: `gpuwhy report FILE`. `gpuwhy demo` shows one.");
    print(list.page().text());
    return 0;
  }
  const char* trying = "anything of a CUDA program";
  try {
    list.yes(ask_in_subprocess(examine_cuda));
    trying = "kernels, copies and allocations";
    list.yes(fmt::format("{}, traced with {}", trying, ask_in_subprocess(examine_tracing)));
  } catch (const Error& error) {
    list.no(trying, error.what());
  }
  // A child asks about its parent, which is as much a stranger to it as any job.
  list.check("Python stacks of a running job of yours, with `watch --pid`",
             ask_in_subprocess([] { return missing_permission(getppid()); }));
  print(list.page().text());
  return 0;
}

class Doctor : public Command {
 public:
  Description describe() const override {
    return {"doctor", "Say what can be measured on this machine, and why not the rest", "gpuwhy doctor --bandwidth"};
  }

  void declare(Options& options) override {
    options.flag("--bandwidth", bandwidth_, "Measure pinned and pageable copies each way, from each NUMA node");
  }

  int run() override { return !bandwidth_ ? examine() : print_bandwidth() ? 0 : 1; }

 private:
  bool bandwidth_ = false;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<Doctor>(); }

}  // namespace gpuwhy::cli
