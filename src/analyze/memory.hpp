// What the analysis says of one process's memory on a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyze/statement.hpp"
#include "model/events.hpp"

namespace gpuwhy {

struct MemoryParts {
  Reading weights, gradients, optimizer, activations, other;  ///< These add up to the live tensors.
  Reading cached;                                             ///< Reserved by the framework, and free.
  Reading outside;  ///< The context, kernels' code, and the buffers of other libraries.
};

/// Calls `visit(name, bytes)` for each, in the order in which they are stacked.
template <class Visit>
void for_each_part(const MemoryParts& parts, const Visit& visit) {
  visit("weights", parts.weights);
  visit("optimizer", parts.optimizer);
  visit("gradients", parts.gradients);
  visit("activations", parts.activations);
  visit("other", parts.other);
  visit("cached", parts.cached);
  visit("outside", parts.outside);
}

/// Gives a statement the parts that are worth naming in `live` bytes.
inline void add_parts(Statement& statement, const MemoryParts& parts, double live) {
  for_each_part(parts, [&](const char* name, Reading bytes) {
    statement.bytes(name, known_when(*bytes >= live / 100 || name == std::string_view("other"), *bytes));
  });
}

/// Gives a statement `batch_factor`, or the flag `memory_is_full`; neither where the factor is unknown.
inline void add_batch_room(Statement& statement, double factor) {
  constexpr double kWorthRaising = 1.1;
  statement.number("batch_factor", known_when(factor >= kWorthRaising, std::floor(factor * 10) / 10))
      .flag("memory_is_full", factor < kWorthRaising);
}

/// The live tensors of one part that one line made in one module, with like layers folded.
struct MemoryHolder {
  MemoryPart part{};
  std::string module;
  FrameId where{};
  double bytes = 0;
};

/// What was live at one moment.
struct Contents {
  MemoryParts parts;
  std::vector<MemoryHolder> holders;  ///< Largest first.
  double unfollowed_bytes = 0;        ///< These count as `other`, and have no holder.
};

/// What a loop keeps from one round to the next.
struct Pile {
  FrameId where{};  ///< That made most of it.
  double bytes = 0;
  uint32_t rounds = 0;
  bool is_of_graphs = false;
};

/// By the framework's own count, on the GPU where its peak is highest.
struct LiveMemory {
  std::string framework;
  DeviceId device{};
  double peak_bytes = 0;
  bool is_sampled = false;  ///< The allocator keeps no peak, so the true one may be higher.
  Reading reserved_bytes;   ///< The most.
  Reading capacity_bytes;   ///< The most that it could reserve.
  bool is_limited = false;  ///< That is a setting of the program's, and not the card's size.
  Contents contents;        ///< At the peak.
  Reading batch_factor;
};

/// The least that was held since the point before, and what was held afterwards.
struct MemoryLevel {
  Nanos time = 0;
  double least = 0;
  double after = 0;
};

struct Exhaustion {
  MemoryFailure failure;  ///< The last. Its live and reserved bytes are the driver's, where no framework tells.
  uint64_t count = 0;
  FrameId where{};
  Reading capacity_bytes;
  Reading others_bytes;  ///< That other processes held, at the least.
  uint32_t other_pid = 0;
  Contents contents;
  std::optional<Pile> pile;
};

struct MemoryReport {
  std::optional<LiveMemory> live;
  std::optional<Exhaustion> exhaustion;

  // Of live tensors where those are known, and otherwise of the driver's allocations.
  std::vector<MemoryLevel> levels;
  std::optional<Pile> pile;  ///< The largest that was seen.
  Interval steady;
};

}  // namespace gpuwhy
