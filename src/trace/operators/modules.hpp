#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "trace/operators/torch.hpp"
#include "trace/python_api.hpp"

namespace gpuwhy::trace {

/// Names the `torch.nn.Module` that a thread is in, as `named_modules()` of the outermost one would.
///
/// The thread's frames give the modules' addresses, with no GIL. Their names take one walk through the model's
/// dictionaries, with the GIL, which runs no Python code and changes nothing. It also tells which blocks of memory are
/// the weights.
class Modules {
 public:
  /// The number under which the innermost module's name was posted; 0 for none. Without `torch`, as inside a call of
  /// CUDA, it does not take the GIL, and knows only the models that it has walked.
  uint32_t here(const Torch* torch);

  /// Inside an optimizer's step, tells which blocks are its state. It may take the GIL.
  void identify_state(const Torch& torch);

  /// For when a model may have gone, and another taken its addresses.
  void forget_addresses();
  void reset();

 private:
  struct Known {
    uintptr_t type = 0;
    uint32_t walk = 0;
    uint32_t number = 0;
    std::string path;
  };

  Known* find(uintptr_t module);
  uint32_t number_of(Known& known);
  void learn(const Torch& torch, uintptr_t module, uintptr_t parent);
  void walk(const Torch& torch, uintptr_t module, const std::string& path, int depth, bool is_model);

  const PythonApi python_;
  std::mutex mutex_;
  std::unordered_map<uintptr_t, Known> known_;
  std::map<std::string, uint32_t> numbers_;
  std::set<uintptr_t> optimizers_;
  uint32_t walks_ = 0;
};

}  // namespace gpuwhy::trace
