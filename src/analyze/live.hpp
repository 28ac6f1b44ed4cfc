// The present state of a machine, kept up to date from a growing recording in bounded memory.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "analyze/account/nvlink.hpp"
#include "analyze/account/samples.hpp"

namespace gpuwhy {

struct LiveGpu {
  DeviceId id{};
  Device device;
  std::string number;  ///< "3"; for a MIG instance, "3:1".
  std::string name;
  std::string uuid;
  Sample now;  ///< The last sample, with the last of each reading that is taken less often.
  std::deque<Reading> busy_history, memory_history;  ///< Shares from 0 to 1, oldest first.
  Reading peak_memory_bytes;
  Reading peak_named_bytes;  ///< The most that its named processes held at once.
  NvLinkMeter nvlinks;
  ThrottleMeter throttle;
  std::map<uint32_t, std::string> nvlink_peers;
  std::map<std::string, Nanos> throttled_ns;  ///< By reason, since the start.
  std::map<std::string, uint64_t> xids;       ///< Counts by number.
  std::string last_fault;
  bool lost = false;

  /// The names of what holds the clock down now, the most telling first.
  std::vector<std::string> throttle_reasons() const;
};

/// A process on one GPU.
struct LiveProcess {
  size_t gpu = 0;  ///< Its position in `gpus`.
  uint32_t pid = 0;
  ProcessId id{};  ///< None where the PID may be another namespace's. It then has no user and no command.
  std::string user;
  std::string command;
  Reading memory_bytes;
  Reading peak_bytes;
  bool peak_is_exact = false;  ///< The driver's accounting keeps it.
  Reading utilization_pct;
  Nanos utilization_time = 0;
  Nanos last_listed = 0;
  bool ended = false;  ///< It has left the GPU.
};

class LiveMachine {
 public:
  /// Takes the next part of the recording.
  void add(const Recording& recording);

  /// Makes what was added since the last call one point of each history.
  void extend_histories();

  std::string host;
  std::string driver;
  bool reports_xids = false;  ///< So that none heard means none.
  std::vector<LiveGpu> gpus;
  std::vector<LiveProcess> processes;
  std::vector<std::string> notices;
  Nanos time = 0;  ///< Of the last sample.

 private:
  void add_gpus(const Recording& recording);
  void add_sample(const Sample& sample);
  void add_processes(const Recording& recording);
  void settle_processes();
  LiveProcess& process_for(const ProcessSample& sample);

  std::map<DeviceId, size_t> positions_;
  std::map<size_t, std::vector<double>> busy_since_;
};

}  // namespace gpuwhy
