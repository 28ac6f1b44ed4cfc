#include "record/gpu_watcher.hpp"

#include <condition_variable>
#include <thread>

#include "base/error.hpp"
#include "record/gpu_sampler.hpp"
#include "sample/gpm.hpp"

namespace gpuwhy {
namespace {

constexpr std::chrono::seconds kStopTimeout{2};

}  // namespace

class GpuWatcher::Loop {
 public:
  Loop(Journal& journal, ProcessTree& tree, SamplingPlan plan)
      : journal_(journal), tree_(tree), plan_(std::move(plan)) {}

  void run(Nanos first) {
    try {
      Nvml nvml;
      watch(nvml, first);
    } catch (const std::exception& error) {
      record([&] { journal_.open().recording.add_notice(std::string("No samples. ") + error.what()); });
    }
    announce();
    set_phase(Phase::done);
  }

  void begin() { set_phase(Phase::running); }

  void stop() {
    std::unique_lock lock(mutex_);
    if (phase_ != Phase::running) return;
    phase_ = Phase::stopping;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kStopTimeout, [&] { return phase_ == Phase::done; })) {
      journal_.open().recording.add_notice("Samples stop early: a call to the driver did not return.");
    }
    phase_ = Phase::done;
  }

 private:
  enum class Phase : uint8_t { idle, running, stopping, done };

  void watch(Nvml& nvml, Nanos first) {
    GpuSampler sampler(nvml, journal_, tree_, plan_, [this](const std::function<void()>& action) { record(action); });
    if (!sampler.has_gpus()) announce();
    // A sample that is shown at once waits until GPM has something to give.
    for (Nanos due = std::max(first, plan_.on_sample ? monotonic_ns() + Gpm::kShortestSpacing : 0);
         sampler.has_gpus();) {
      const bool last = !sleep_until(due);
      if (monotonic_ns() < first) break;
      sampler.sample(last);
      if (last) break;
      announce();
      due = std::max(due + plan_.period, monotonic_ns() + (plan_.period / 2));
      while (sampler.has_processes() && monotonic_ns() + plan_.peak_period < due &&
             sleep_until(monotonic_ns() + plan_.peak_period))
        sampler.look_for_peaks();
    }
    // The last sample is in, and shutting NVML down need not hold up the verdict.
    set_phase(Phase::done);
  }

  void announce() {
    if (plan_.on_sample) record(plan_.on_sample);
  }

  /// The journal and the tree may be gone once the phase is `done`.
  template <class Action>
  void record(const Action& action) {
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
  SamplingPlan plan_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::idle;
};

GpuWatcher::GpuWatcher(Journal& journal, ProcessTree& tree, SamplingPlan plan)
    : loop_(std::make_shared<Loop>(journal, tree, std::move(plan))) {}

void GpuWatcher::start(Nanos first) {
  loop_->begin();
  std::thread([loop = loop_, first] { loop->run(first); }).detach();
}

void GpuWatcher::stop() { loop_->stop(); }

}  // namespace gpuwhy
