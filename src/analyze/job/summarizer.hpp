#pragma once

#include "analyze/account/home_gpus.hpp"
#include "analyze/job/last_seen.hpp"
#include "analyze/job/member.hpp"

namespace gpuwhy::job {

/// Keeps what a recording's summary needs, a segment at a time.
class Summarizer {
 public:
  /// Whole segments are kept or dropped, so a member can have up to twice `most_collectives`.
  explicit Summarizer(size_t most_collectives) : most_collectives_(most_collectives) {}

  /// For each GPU with work in a segment, and then for the segment.
  void add_work(const Explained& gpu);
  void add_host(const Segment& segment);

  /// `diagnosis` has all but its findings.
  Summary finish(const Recording& recording, Interval extent, const Diagnosis& diagnosis,
                 std::vector<Finding> findings);

 private:
  /// What a process did on one GPU.
  struct OnGpu {
    size_t operations = 0;
    Nanos comm_ns = 0;
    Nanos hidden_ns = 0;
    std::vector<Member> parts;
  };

  struct Followed {
    std::map<DeviceId, OnGpu> work;
    Tally<ThreadId> launches;
    Nanos first_work = kForever;
    Nanos last_work = -kForever;
    StayTracker stays;

    ThreadId feeding_thread(const Process& process) const { return launches.empty() ? process.pid : launches.top(); }
  };

  DeviceId main_device(ProcessId process);
  void keep(OnGpu& work, Member part) const;
  std::vector<ProcessId> choose_processes(const Recording& recording, const Diagnosis& diagnosis, Summary& summary);
  Member member_of(const Recording& recording, ProcessId process, DeviceId device, Nanos end);

  size_t most_collectives_;
  std::map<ProcessId, Followed> processes_;
  HomeGpus homes_;
  ThreadTracker threads_;
  std::optional<Nanos> to_wall_clock_;
  Nanos first_busy_sample_ = kForever;
};

}  // namespace gpuwhy::job
