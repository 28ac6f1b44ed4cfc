#include "model/names.hpp"

#include <fmt/core.h>

#include <span>

#include "base/text.hpp"

namespace gpuwhy {
namespace {

template <class Enum>
std::string_view pick(Enum value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? std::data(names)[index] : "unknown";
}

}  // namespace

std::string_view plain_call_name(std::string_view cupti_name) {
  if (cupti_name.starts_with("__cuda")) cupti_name.remove_prefix(2);
  return cupti_name.substr(0, cupti_name.find('_', 1));
}

CallKind classify_call(std::string_view name) {
  if (!name.starts_with("cu") && !name.starts_with("hip")) return CallKind::other;
  name.remove_prefix(name.starts_with("cuda") ? 4 : name.starts_with("cu") ? 2 : 3);
  const bool async = contains(name, "Async");
  if (starts_with_any(name, {"LaunchHostFunc", "StreamAddCallback"})) return CallKind::host_function;
  if (starts_with_any(name, {"Launch", "GraphLaunch", "ModuleLaunch", "ExtModuleLaunch"})) return CallKind::launch;
  if (name.starts_with("Memcpy")) return async ? CallKind::copy_async : CallKind::copy;
  if (name.starts_with("Memset")) return CallKind::memset;
  if (starts_with_any(name, {"DeviceSynchronize", "ThreadSynchronize", "CtxSynchronize"})) return CallKind::sync_device;
  if (name == "StreamSynchronize") return CallKind::sync_stream;
  if (name == "EventSynchronize") return CallKind::sync_event;
  if (name.starts_with("EventRecord")) return CallKind::event_record;
  if (name == "StreamWaitEvent") return CallKind::stream_wait;
  if (starts_with_any(name, {"Malloc", "MemAlloc", "HostAlloc", "MemHostAlloc", "HostRegister", "MemHostRegister",
                             "MemCreate", "MemMap", "MemSetAccess"})) {
    return async ? CallKind::allocate_async : CallKind::allocate;
  }
  if (starts_with_any(name, {"Free", "MemFree", "HostUnregister", "MemHostUnregister", "MemUnmap", "MemRelease"})) {
    return async ? CallKind::free_async : CallKind::free;
  }
  if (starts_with_any(name, {"ModuleLoad", "LibraryLoad", "GraphInstantiate"})) return CallKind::load;
  return CallKind::other;
}

bool is_user_source(std::string_view path) {
  // A notebook's cells and `python -c` have no file, yet are the user's; other names in angle brackets are generated.
  if (path.starts_with('<')) return starts_with_any(path, {"<ipython-input", "<cell", "<stdin>", "<string>"});
  return !path.empty() &&
         !starts_with_any(path, {"/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/cuda", "../sysdeps/",
                                 "./sysdeps/"}) &&
         !contains_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/include/c++/",
                              "/include/crt/", "/targets/x86_64-linux/", "/targets/sbsa-linux/", "tmpxft_",
                              "/torchinductor_", "/.triton/", "/.cache/"});
}

std::string_view name_of(OperationKind kind) { return pick(kind, {"kernel", "graph", "copy", "memset"}); }

std::string_view name_of(Direction direction) {
  return pick(direction, {"unknown", "host to device", "device to host", "on the device", "on the host", "peer"});
}

std::string_view name_of(MemoryKind kind) {
  return pick(kind, {"unknown", "pageable", "pinned", "device", "array", "managed", "device-static", "managed-static"});
}

std::string_view name_of(StreamKind kind) {
  return pick(kind, {"unknown", "blocking", "non-blocking", "legacy-default"});
}

std::string_view name_of(ThreadState state) {
  return pick(state, {"unknown", "running", "collecting garbage", "sleeping", "waiting on a lock or queue",
                      "waiting for the GIL", "reading files", "writing files", "waiting on the network",
                      "waiting for requests", "waiting on a pipe", "waiting for a child process", "waiting"});
}

std::vector<std::string> clock_reason_names(uint64_t mask) {
  constexpr std::string_view kNames[] = {"idle",          "application-clocks", "sw-power-cap", "hw-slowdown",
                                         "sync-boost",    "sw-thermal",         "hw-thermal",   "hw-power-brake",
                                         "display-clock", "board-limit",        "reliability"};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < 64; ++bit) {
    if ((mask >> bit & 1U) == 0) continue;
    names.push_back(bit < std::size(kNames) ? std::string(kNames[bit]) : fmt::format("reason-{:#x}", 1ULL << bit));
  }
  return names;
}

}  // namespace gpuwhy
