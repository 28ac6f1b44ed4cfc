#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>

#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// Reads the calling thread's Python frames. That needs no GIL: only their own thread changes them, and they keep
/// their code objects alive. A known stack costs a walk and a hash; lines are worked out by the recorder.
class PythonSites {
 public:
  PythonSites() = default;
  explicit PythonSites(const wire::PythonOffsets& offsets);

  /// Nothing where the thread runs no Python. A new site is posted under the number after `count`.
  std::optional<uint32_t> find(uint32_t& count);

  /// The `self` of each running method of that name, innermost first, in the front of `room`. `file` is a part of
  /// its path, and must rule out plain functions, whose first slot may hold anything.
  std::span<uintptr_t> receivers(std::string_view file, std::string_view method, std::span<uintptr_t> room) const;

 private:
  template <class Visit>
  void walk(uintptr_t frame, const Visit& visit) const;
  uintptr_t innermost_frame() const;
  uint64_t identity_of(uintptr_t code) const;
  uint32_t number_of(uintptr_t code);

  wire::PythonOffsets at_{};
  void* (*thread_state_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
  uintptr_t code_type_ = 0;
  std::unordered_map<uint64_t, uint32_t> sites_;
  std::unordered_map<uint64_t, uint32_t> codes_;
};

}  // namespace gpuwhy::trace
