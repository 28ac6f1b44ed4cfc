#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "record/journal.hpp"
#include "record/sources.hpp"
#include "record/unwinder.hpp"

namespace gpuwhy {

/// Turns snapshots of native stacks into host samples. Their bytes never reach the file.
class NativeStacks {
 public:
  NativeStacks(Journal& journal, Sources& sources) : journal_(journal), sources_(sources) {}

  /// Queues a snapshot, from any thread: reading debug information can take long enough to upset a sampler.
  void submit(const HostSample& sample, StackSnapshot snapshot);

  /// The same for the text of /proc/PID/maps, where no tracer sends it.
  void submit_modules(ProcessId process, std::string maps);

  // These are for one thread.
  void set_modules(ProcessId process, std::string_view maps);
  void unwind_queued();

  /// For the addresses of a call site, innermost first, which start inside the tracer.
  StackId stack_of_call(ProcessId process, const std::vector<Address>& addresses);
  void forget(ProcessId process);

 private:
  struct Program {
    Unwinder unwinder;
    std::unordered_map<Address, std::vector<NativeFrame>> frames;
    std::map<std::vector<Address>, StackId> stacks;
  };

  StackId intern(Program& program, const std::vector<Address>& addresses);

  Journal& journal_;
  Sources& sources_;
  std::map<ProcessId, Program> programs_;
  std::mutex mutex_;
  std::map<ProcessId, std::string> queued_modules_;
  std::vector<std::pair<HostSample, StackSnapshot>> queue_;
};

}  // namespace gpuwhy
