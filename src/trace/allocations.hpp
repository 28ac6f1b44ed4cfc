#pragma once

#include <cuda.h>
#include <cupti_activity.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string_view>

#include "trace/thunks.hpp"

namespace gpuwhy::trace {

/// Follows the driver's allocation calls from its hooks, so that the peak is exact whoever has CUPTI.
class Allocations {
 public:
  struct Block {
    uint64_t bytes = 0;
    CUpti_ActivityMemoryKind memory = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    uint32_t device = 0;
    CUcontext context = nullptr;  ///< That takes it along when it is destroyed.
    CUmemoryPool pool = nullptr;
    CUmemGenericAllocationHandle handle = 0;  ///< That it is a mapping of.
  };

  /// What a call did: it made `block` at `address`, or released what starts in the `block.bytes` from there.
  struct Change {
    enum class Kind : uint8_t { none, allocation, release, new_handle, imported_handle, unknown } kind{};
    uint64_t address = 0;
    Block block;
  };

  /// Reads a call that has succeeded.
  using Rule = Change(const Arguments& arguments);

  /// Null for a function that neither allocates nor releases.
  static Rule* rule_for(std::string_view function);

  /// Makes the call, and posts what it did.
  int follow(const char* name, Rule* rule, uintptr_t function, const Arguments& arguments);

  /// A context in which a block of managed memory is live, or null.
  CUcontext context_with_managed_memory();

  void release_context(CUcontext context);
  void release_primary(uint32_t device);

  /// Forgets every block, for a new recording or for none.
  void reset();

 private:
  struct Origin {
    int64_t time = 0;
    uint32_t correlation = 0;
    uint32_t site = 0;
  };
  struct Held {
    Block block;
    int64_t since;
  };

  void apply(const Change& change, const Origin& origin);
  template <class Predicate>
  void release_if(const Predicate& goes);
  static void post(uint64_t address, const Block& block, const Origin& origin, bool release);

  std::mutex mutex_;
  std::map<uint64_t, Held> live_;

  /// Mapping these adds no memory: they are mapped already, or are another process's, as NCCL's peers' buffers are.
  std::set<CUmemGenericAllocationHandle> counted_handles_;
};

}  // namespace gpuwhy::trace
