#include "nvprof/import/calls.hpp"

#include <fmt/core.h>

#include <span>

#include "model/call_kinds.hpp"

namespace gpuwhy::nvprof {
namespace {

struct Entry {
  uint32_t number;
  std::string_view name;
};

constexpr Entry kDriverCalls[] = {
#include "driver_calls.inc"
};

constexpr Entry kRuntimeCalls[] = {
#include "runtime_calls.inc"
};

/// The last that nvprof 12.9, its last release, knows. It shows a wrong name for any later one.
constexpr uint32_t kLastDriverCall = 783;
constexpr uint32_t kLastRuntimeCall = 486;

std::span<const Entry> calls_of(Api api) {
  return api == Api::driver ? std::span<const Entry>(kDriverCalls) : std::span<const Entry>(kRuntimeCalls);
}

}  // namespace

std::string call_name(CallId id) {
  const auto calls = calls_of(id.api);
  const auto found = std::ranges::find(calls, id.number, &Entry::number);
  if (found != calls.end()) return std::string(plain_call_name(found->name));
  return fmt::format("[{} call {}]", id.api == Api::driver ? "driver" : "runtime", id.number);
}

std::optional<CallId> call_id(std::string_view name) {
  const Api api = name.starts_with("cuda") ? Api::runtime : Api::driver;
  for (const Entry& entry : calls_of(api)) {
    if (plain_call_name(entry.name) != name) continue;
    if (entry.name.starts_with("__")) return std::nullopt;
    return CallId{api, entry.number <= (api == Api::driver ? kLastDriverCall : kLastRuntimeCall) ? entry.number : 0};
  }
  return CallId{api, 0};
}

}  // namespace gpuwhy::nvprof
