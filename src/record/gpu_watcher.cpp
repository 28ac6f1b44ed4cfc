#include "record/gpu_watcher.hpp"

#include <condition_variable>
#include <thread>

#include "base/error.hpp"
#include "sample/nvml.hpp"

namespace gpuwhy {
namespace {

constexpr std::chrono::seconds kStopPatience{2};

}  // namespace

class GpuWatcher::Loop {
 public:
  Loop(Journal& journal, ProcessTree& tree, Nanos period) : journal_(journal), tree_(tree), period_(period) {}

  void run(Nanos first) {
    try {
      Nvml nvml;
      watch(nvml, first);
    } catch (const std::exception& error) {
      record([&] { journal_.open().recording.add_notice(std::string("No samples. ") + error.what()); });
    }
    set_phase(Phase::done);
  }

  void begin() { set_phase(Phase::running); }

  void stop() {
    std::unique_lock lock(mutex_);
    if (phase_ != Phase::running) return;
    phase_ = Phase::stopping;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kStopPatience, [&] { return phase_ == Phase::done; })) {
      journal_.open().recording.add_notice("Samples stop early: a call to the driver did not return.");
    }
    phase_ = Phase::done;
  }

 private:
  enum class Phase : uint8_t { idle, running, stopping, done };

  void watch(Nvml& nvml, Nanos due) {
    std::vector<std::string> problems;
    std::vector<Gpu> gpus = open_gpus(nvml, problems);
    std::vector<DeviceId> ids;
    for (Gpu& gpu : gpus) {
      const DeviceDescription description = gpu.describe();
      record([&] { ids.push_back(journal_.open().device(description)); });
    }
    const std::string version = driver_version(nvml);
    record([&] {
      auto entry = journal_.open();
      entry.recording.add_fact("driver.version", version);
      for (const std::string& problem : problems) entry.recording.add_notice(problem);
    });

    const Nanos first = due;
    for (bool last = false; !last && !ids.empty() && ids.size() == gpus.size();) {
      last = !sleep_until(due);
      if (monotonic_ns() < first) break;
      for (size_t i = 0; i < gpus.size(); ++i) sample(gpus[i], ids[i], last);
      // This blocks, so one GPU has its turn in each period.
      if (!last) std::ranges::find_if(gpus, [](Gpu& gpu) { return gpu.measure_pcie(monotonic_ns()); });
      due = std::max(due + period_, monotonic_ns() + (period_ / 2));
    }
    // The last sample is in, and shutting NVML down need not hold up the verdict.
    set_phase(Phase::done);
  }

  void sample(Gpu& gpu, DeviceId id, bool last) {
    Sample sample = gpu.sample(monotonic_ns(), last);
    sample.device = id;
    std::vector<ProcessSample> processes = gpu.processes(sample.time);
    record([&] {
      for (ProcessSample& process : processes) process.process = tree_.find(static_cast<pid_t>(process.driver_pid));
      auto entry = journal_.open();
      entry.recording.samples.push_back(sample);
      for (ProcessSample& process : processes) {
        process.device = id;
        // In a container the number may be the host's, and match one of ours by chance.
        if (!entry.recording.processes[process.process].opened_gpu) process.process = ProcessId::none;
        entry.recording.process_samples.push_back(process);
      }
    });
  }

  /// The journal and the tree may be gone once the phase is `done`.
  template <class Action>
  void record(Action action) {
    const std::scoped_lock lock(mutex_);
    if (phase_ != Phase::done) action();
  }

  /// False where it was asked to stop.
  bool sleep_until(Nanos time) {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, std::chrono::nanoseconds(time - monotonic_ns()),
                              [&] { return phase_ != Phase::running; });
  }

  void set_phase(Phase phase) {
    const std::scoped_lock lock(mutex_);
    phase_ = phase;
    changed_.notify_all();
  }

  Journal& journal_;
  ProcessTree& tree_;
  Nanos period_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::idle;
};

GpuWatcher::GpuWatcher(Journal& journal, ProcessTree& tree, Nanos period)
    : loop_(std::make_shared<Loop>(journal, tree, period)) {}

void GpuWatcher::start(Nanos first) {
  loop_->begin();
  std::thread([loop = loop_, first] { loop->run(first); }).detach();
}

void GpuWatcher::stop() { loop_->stop(); }

}  // namespace gpuwhy
