#pragma once

// Without this, nvml.h renames functions by macro, and the name given to dlsym would not match the signature.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <string>
#include <unordered_map>

namespace gpuwhy {

/// The driver's management library, loaded at run time. Any function may be missing. For one thread at a time.
class Nvml {
 public:
  /// Loads and initializes it. Throws `Error` with the cause and what to do about it.
  Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  template <class Function, class... Arguments>
  nvmlReturn_t call(const char* name, Arguments... arguments) {
    auto* function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  std::string describe(nvmlReturn_t result);

 private:
  void* symbol(const char* name);

  void* library_ = nullptr;
  std::unordered_map<const char*, void*> symbols_;
};

/// Calls `function` with the signature that nvml.h gives it.
#define NVML_CALL(nvml, function, ...) (nvml).call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

}  // namespace gpuwhy
