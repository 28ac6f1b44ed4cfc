#include "trace/allocations.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "trace/call_sites.hpp"
#include "trace/calls.hpp"
#include "trace/driver.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/outbox.hpp"
#include "trace/queues.hpp"

namespace gpuwhy::trace {
namespace {

using Change = Allocations::Change;

/// In the current context. Its address or handle is where the first argument points.
Change made(const Arguments& arguments, uint64_t bytes, CUpti_ActivityMemoryKind memory) {
  Change change{Change::Kind::allocation, *arguments.get<uint64_t*>(0), {bytes, memory}};
  CUdevice device = 0;
  ask(&Driver::current_context, &change.block.context);
  ask(&Driver::current_device, &device);
  change.block.device = static_cast<uint32_t>(device);
  return change;
}

template <CUpti_ActivityMemoryKind Memory>
Change plain(const Arguments& arguments) {
  return made(arguments, arguments.get<size_t>(1), Memory);
}

Change pitched(const Arguments& arguments) {
  return made(arguments, *arguments.get<size_t*>(1) * arguments.get<size_t>(3), CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
}

// A pool belongs to no context, and may be another device's or the host's. In a capture the address is only a promise,
// so the block counts from there as its graph will have it.
Change pooled(const Arguments& arguments) {
  Change change = plain<CUPTI_ACTIVITY_MEMORY_KIND_DEVICE>(arguments);
  change.block.context = nullptr;
  if (the<Queues>().is_capturing()) return change;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int device = -1;
  std::array<void*, 3> values{static_cast<void*>(&change.block.pool), &type, &device};
  ask(&Driver::pointer_attributes, 3U, attributes.data(), values.data(), CUdeviceptr{change.address});
  if (type == CU_MEMORYTYPE_HOST) change.block.memory = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  if (type == CU_MEMORYTYPE_DEVICE && device >= 0) change.block.device = static_cast<uint32_t>(device);
  return change;
}

// A multicast handle has no properties, and no memory of its own.
Change mapped(const Arguments& arguments) {
  CUmemAllocationProp properties{};
  const auto handle = arguments.get<CUmemGenericAllocationHandle>(3);
  if (!ask(&Driver::handle_properties, &properties, handle)) return {};
  const bool on_device = properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return {Change::Kind::allocation,
          arguments.get<uint64_t>(0),
          {arguments.get<size_t>(1), on_device ? CUPTI_ACTIVITY_MEMORY_KIND_DEVICE : CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
           static_cast<uint32_t>(properties.location.id), nullptr, nullptr, handle}};
}

/// 0 for the packed and compressed formats.
uint64_t channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8: return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF: return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT: return 4;
    default: return 0;
  }
}

Change array_of(const Arguments& arguments, CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels) {
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0 || channel_bytes(shape.Format) == 0)
    return {Change::Kind::unknown};
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const auto at_level = [](size_t size, unsigned level) { return std::max<size_t>(size >> level, 1); };
  uint64_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level)
    elements +=
        at_level(shape.Width, level) * at_level(shape.Height, level) * at_level(shape.Depth, layered ? 0 : level);
  return made(arguments, elements * shape.NumChannels * channel_bytes(shape.Format), CUPTI_ACTIVITY_MEMORY_KIND_ARRAY);
}

Change flat_array(const Arguments& arguments) {
  const auto& shape = *arguments.get<const CUDA_ARRAY_DESCRIPTOR*>(1);
  return array_of(arguments, {shape.Width, shape.Height, 0, shape.Format, shape.NumChannels, 0}, 1);
}

template <bool Mipmapped>
Change deep_array(const Arguments& arguments) {
  return array_of(arguments, *arguments.get<const CUDA_ARRAY3D_DESCRIPTOR*>(1),
                  Mipmapped ? arguments.get<unsigned>(2) : 1);
}

Change freed(const Arguments& arguments) { return {Change::Kind::release, arguments.get<uint64_t>(0), {1}}; }

Change unmapped(const Arguments& arguments) {
  return {Change::Kind::release, arguments.get<uint64_t>(0), {arguments.get<size_t>(1)}};
}

/// Its memory counts once it is mapped.
template <Change::Kind Kind>
Change handle_made(const Arguments& arguments) {
  return {Kind, 0, {.handle = *arguments.get<CUmemGenericAllocationHandle*>(0)}};
}

Change unknown(const Arguments&) { return {Change::Kind::unknown}; }

/// Pinned memory is the host's.
void post_exhaustion(std::string_view function, const Arguments& arguments) {
  if (contains(function, "Host")) return;
  wire::MemoryFailure failure = failure_here(wire::FailureSource::driver);
  if (starts_with_any(function, {"cuMemAlloc", "cuMemCreate"}) && !contains(function, "Pitch"))
    failure.requested = static_cast<int64_t>(std::min<size_t>(arguments.get<size_t>(1), INT64_MAX));
  failure.site = the<CallSites>().here();
  the<Outbox>().post_event(failure);
}

}  // namespace

// The names without "_v2" are the 32-bit interface of CUDA 3.
Allocations::Rule* Allocations::rule_for(std::string_view function) {
  static constexpr std::pair<std::string_view, Rule*> kRules[] = {
      {"cuMemAlloc_v2", plain<CUPTI_ACTIVITY_MEMORY_KIND_DEVICE>},
      {"cuMemAllocManaged", plain<CUPTI_ACTIVITY_MEMORY_KIND_MANAGED>},
      {"cuMemAllocHost_v2", plain<CUPTI_ACTIVITY_MEMORY_KIND_PINNED>},
      {"cuMemHostAlloc", plain<CUPTI_ACTIVITY_MEMORY_KIND_PINNED>},
      {"cuMemAllocPitch_v2", pitched},
      {"cuMemAllocAsync", pooled},
      {"cuMemAllocFromPoolAsync", pooled},
      {"cuMemCreate", handle_made<Change::Kind::new_handle>},
      {"cuMemImportFromShareableHandle", handle_made<Change::Kind::imported_handle>},
      {"cuMemMap", mapped},
      {"cuArrayCreate_v2", flat_array},
      {"cuArray3DCreate_v2", deep_array<false>},
      {"cuMipmappedArrayCreate", deep_array<true>},
      {"cuGraphAddMemAllocNode", unknown},
      {"cuMemFree_v2", freed},
      {"cuMemFreeAsync", freed},
      {"cuMemFreeHost", freed},
      {"cuArrayDestroy", freed},
      {"cuMipmappedArrayDestroy", freed},
      {"cuMemUnmap", unmapped}};
  const auto* found =
      std::ranges::find(kRules, function.substr(0, function.find("_ptsz")), &std::pair<std::string_view, Rule*>::first);
  return found != std::end(kRules) ? found->second : nullptr;
}

// A release counts from its call's start and an allocation from its end, since another thread may be given the address
// before the release has returned.
int Allocations::follow(const char* name, Rule* rule, uintptr_t function, const Arguments& arguments) {
  if (!the<Outbox>().is_open()) return arguments.pass_to(function);
  const Calls::Bracket bracket;
  const int64_t start = now();
  const int result = arguments.pass_to(function);
  const int64_t end = now();
  quietly([&] {
    if (result != CUDA_SUCCESS) {
      if (!bracket.was_seen()) the<Calls>().post_failure(name, start, end, static_cast<uint32_t>(result));
      if (result == CUDA_ERROR_OUT_OF_MEMORY) post_exhaustion(name, arguments);
      return;
    }
    the<Tensors>().note_driver_allocation();
    const Change change = rule(arguments);
    if (change.kind == Change::Kind::unknown) {
      the<Outbox>().note_missed_allocation();
    } else if (change.kind != Change::Kind::allocation) {
      apply(change, {start, bracket.correlation()});
    } else if (change.address != 0) {
      apply(change, {end, bracket.correlation(), the<CallSites>().here()});
    }
  });
  return result;
}

void Allocations::apply(const Change& change, const Origin& origin) {
  const std::scoped_lock lock(mutex_);
  if (change.kind == Change::Kind::new_handle) counted_handles_.erase(change.block.handle);
  if (change.kind == Change::Kind::imported_handle) counted_handles_.insert(change.block.handle);
  if (change.kind == Change::Kind::allocation) {
    if (change.block.handle != 0 && !counted_handles_.insert(change.block.handle).second) return;
    live_.insert_or_assign(change.address, Held{change.block, origin.time});
    return post(change.address, change.block, origin, false);
  }
  if (change.kind != Change::Kind::release) return;
  for (auto held = live_.lower_bound(change.address);
       held != live_.end() && held->first - change.address < change.block.bytes && held->second.since <= origin.time;
       held = live_.erase(held)) {
    counted_handles_.erase(held->second.block.handle);
    post(held->first, held->second.block, origin, true);
  }
}

template <class Predicate>
void Allocations::release_if(const Predicate& goes) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(live_, [&](const auto& held) {
    const bool released = held.second.block.context != nullptr && goes(held.second.block);
    if (released) post(held.first, held.second.block, {now()}, true);
    return released;
  });
}

CUcontext Allocations::context_with_managed_memory() {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(live_, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
                                       [](const auto& held) { return held.second.block.memory; });
  return found != live_.end() ? found->second.block.context : nullptr;
}

void Allocations::release_context(CUcontext context) {
  release_if([&](const Block& block) { return block.context == context; });
}

void Allocations::release_primary(uint32_t device) {
  release_if([&](const Block& block) { return block.device == device && !the<Queues>().was_added(block.context); });
}

void Allocations::post(uint64_t address, const Block& block, const Origin& origin, bool release) {
  cuuint64_t pool_bytes = 0;
  const bool in_pool = block.pool != nullptr && !release &&
                       ask(&Driver::pool_attribute, block.pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &pool_bytes);
  const bool on_host = block.memory == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  const wire::Allocation message{.time = origin.time,
                                 .address = address,
                                 .bytes = block.bytes,
                                 .pool_bytes = in_pool ? static_cast<int64_t>(pool_bytes) : -1,
                                 .correlation = origin.correlation,
                                 .device = on_host ? wire::kAbsent : announce_device(block.device),
                                 .memory = block.memory,
                                 .release = release ? 1U : 0U,
                                 .site = origin.site};
  if (!the<Outbox>().post_event(message)) the<Outbox>().note_missed_allocation();
}

void Allocations::reset() {
  const std::scoped_lock lock(mutex_);
  live_.clear();
  counted_handles_.clear();
}

}  // namespace gpuwhy::trace
