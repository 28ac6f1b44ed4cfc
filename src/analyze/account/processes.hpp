#pragma once

#include "analyze/account/cpu.hpp"
#include "analyze/account/memory.hpp"
#include "analyze/graph/gpu_graph.hpp"

namespace gpuwhy {

/// The memory and the CPU use of every process.
class ProcessAccounts {
 public:
  void add(const Segment& segment, std::span<const GpuGraph* const> graphs);

  /// Of those that used a GPU; where none did, of the program itself.
  std::vector<ProcessReport> report(const Recording& recording, const StackReader& stacks);

 private:
  struct Account {
    explicit Account(ProcessId process) : memory(process) {}

    MemoryAccount memory;
    CpuAccount cpu;
    DeviceId device{};  ///< The first that it worked on, whose steady part is its own.
    Interval steady;
  };

  Account& account_of(ProcessId process) { return accounts_.try_emplace(process, process).first->second; }

  std::map<ProcessId, Account> accounts_;
};

struct SplitProcesses {
  std::vector<const ProcessReport*> main;
  std::vector<const ProcessReport*> helpers;
};

/// A helper, such as a compiler's or a loader's worker, shows neither work nor memory on a GPU, and descends from a
/// process that does. Another rank is none.
SplitProcesses split_helpers(const Recording& recording, const std::vector<ProcessReport>& reports);

}  // namespace gpuwhy
