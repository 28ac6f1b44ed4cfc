#pragma once

#include <map>
#include <optional>

#include "memory/tensor_ledger.hpp"
#include "trace/wire.hpp"

namespace gpuwhy {

/// Turns one tracer's messages on a framework's memory into samples, holdings and failures.
///
/// PyTorch's allocator reports a failure while all that led to it is still live. Whether the program gets an error
/// shows only later, when much has been freed. So what was live is put aside until then.
class TensorKeeper {
 public:
  explicit TensorKeeper(ProcessId process) : process_(process) {}

  void add(const Recording& recording, const wire::TensorMade& message, DeviceId device, StackId stack,
           StringId module);
  void add(const wire::TensorFreed& message, DeviceId device);
  void add(const wire::TensorRole& message, DeviceId device, StringId module);
  void add(Recording& recording, const wire::TensorSample& message, DeviceId device, std::string_view framework);
  void add(Recording& recording, const wire::MemoryFailure& message, DeviceId device, StackId stack,
           std::string_view tail);
  void close(Recording& recording);

 private:
  struct Refusal {
    MemoryFailure failure;
    std::vector<Holding> holdings;
    bool is_last_word = true;  ///< Nothing has been allocated since.
  };

  void write(Recording& recording, MemoryFailure failure, const std::vector<Holding>& holdings);

  ProcessId process_;
  std::map<DeviceId, TensorLedger> ledgers_;
  std::map<std::pair<StringId, DeviceId>, TensorSample> last_samples_;
  std::optional<Refusal> refusal_;
  std::optional<Nanos> last_error_;
  size_t errors_ = 0;
};

}  // namespace gpuwhy
