// What things are called, and what a name tells of a thing.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/recording.hpp"

namespace gpuwhy {

/// Whether a source file belongs to the user, and not to an installed package, the standard library or the system.
bool is_user_source(std::string_view path);

std::string_view name_of(OperationKind kind);
std::string_view name_of(Direction direction);
std::string_view name_of(MemoryKind kind);
std::string_view name_of(MemoryPart part);
std::string_view name_of(Occasion occasion);
std::string_view name_of(MigrationKind kind);
std::string_view name_of(StreamKind kind);
std::string_view name_of(ThreadState state);
std::string_view name_of(PeerKind kind);
std::string_view name_of(DeviceEventKind kind);

/// "GPU 3"; for a MIG instance, "GPU 3:1".
std::string device_label(const Device& device);

/// The Xids that programs and machines usually meet, with their meanings.
std::span<const std::pair<int, std::string_view>> common_xids();

/// "Xid 79 (the GPU has fallen off the bus)", or "lost to the driver".
std::string event_label(const DeviceEvent& event);

/// The names of the bits in NVML's mask of clock event reasons. An unknown bit is named by its value.
std::vector<std::string> clock_reason_names(uint64_t mask);

/// One of those names in everyday words: "power cap" for "sw-power-cap".
std::string_view clock_reason_words(std::string_view name);

/// The bits that do not hold clocks below what was asked for: idle, application clocks and display clocks.
constexpr uint64_t kHarmlessClockReasons = 0x1 | 0x2 | 0x100;

}  // namespace gpuwhy
