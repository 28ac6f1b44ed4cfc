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

std::string_view name_of(MemoryPart part) {
  return pick(part, {"other", "weights", "gradients", "optimizer", "activations"});
}

std::string_view name_of(Occasion occasion) { return pick(occasion, {"peak", "failure", "growth"}); }

std::string_view name_of(Direction direction) {
  return pick(direction, {"unknown", "host to device", "device to host", "on the device", "on the host", "peer"});
}

std::string_view name_of(MemoryKind kind) {
  return pick(kind, {"unknown", "pageable", "pinned", "device", "array", "managed", "device-static", "managed-static"});
}

std::string_view name_of(MigrationKind kind) {
  return pick(kind, {"host to device", "device to host", "peer", "GPU fault", "CPU fault"});
}

std::string_view name_of(StreamKind kind) {
  return pick(kind, {"unknown", "blocking", "non-blocking", "legacy-default"});
}

std::string_view name_of(ThreadState state) {
  return pick(state, {"unknown", "running", "collecting garbage", "sleeping", "waiting on a lock or queue",
                      "waiting for the GIL", "reading files", "writing files", "waiting on the network",
                      "waiting for requests", "waiting on a pipe", "waiting for a child process", "waiting"});
}

std::string_view name_of(PeerKind kind) { return pick(kind, {"unknown", "gpu", "nvswitch", "cpu"}); }
std::string_view name_of(DeviceEventKind kind) { return pick(kind, {"xid", "lost"}); }

std::string device_label(const Device& device) {
  if (device.index < 0) return "GPU";
  return device.mig_instance < 0 ? fmt::format("GPU {}", device.index)
                                 : fmt::format("GPU {}:{}", device.index, device.mig_instance);
}

std::span<const std::pair<int, std::string_view>> common_xids() {
  static constexpr std::pair<int, std::string_view> kMeanings[] = {{13, "a kernel raised an exception"},
                                                                   {31, "a kernel used a bad address"},
                                                                   {43, "a program's work was stopped after a fault"},
                                                                   {45, "a program's work was cleaned up early"},
                                                                   {48, "an uncorrectable memory error"},
                                                                   {63, "a faulty part of memory is being retired"},
                                                                   {64, "a faulty part of memory could not be retired"},
                                                                   {74, "an NVLink error"},
                                                                   {79, "the GPU has fallen off the bus"},
                                                                   {92, "many correctable memory errors"},
                                                                   {94, "a contained memory error"},
                                                                   {95, "an uncontained memory error"},
                                                                   {119, "the GPU's firmware did not answer"},
                                                                   {120, "an error in the GPU's firmware"}};
  return kMeanings;
}

std::string event_label(const DeviceEvent& event) {
  if (event.kind == DeviceEventKind::lost) return "lost to the driver";
  for (const auto& [code, meaning] : common_xids()) {
    if (*event.code == code) return fmt::format("Xid {} ({})", code, meaning);
  }
  return event.code ? fmt::format("Xid {:.0f}", *event.code) : "an Xid of unknown number";
}

std::string_view clock_reason_words(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"sw-power-cap", "power cap"},  {"hw-slowdown", "hardware slowdown"}, {"sync-boost", "synced to a slower GPU"},
      {"sw-thermal", "heat"},         {"hw-thermal", "overheating"},        {"hw-power-brake", "power brake"},
      {"board-limit", "board limit"}, {"reliability", "voltage limit"}};
  for (const auto& [known, words] : kWords) {
    if (name == known) return words;
  }
  return name;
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
