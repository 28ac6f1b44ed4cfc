#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace gpuwhy {

/// Why the GPU was idle, or busy to little effect.
enum class Cause : uint8_t {
#define CAUSE(id, ...) id,
#include "analyze/causes/causes.def"
#undef CAUSE
};

/// When a cause is a finding and not a note, and where it stands among the others.
enum class Standing : uint8_t {
  by_saving,
  needs_no_saving,  ///< By its saving where that is known, and otherwise always.
  first,
  alone,  ///< Nothing else is reported.
};

/// A row of causes/causes.def.
struct CauseInfo {
  Cause cause{};
  std::string_view name;  ///< As the JSON and the docs spell it.
  bool of_job = false;    ///< It concerns all ranks, whichever one it points at.
  Standing standing{};
  std::vector<Cause> yields_to;
  std::string_view meaning;
};

/// In the order of the enumeration.
std::span<const CauseInfo> all_causes();

inline const CauseInfo& info_of(Cause cause) { return all_causes()[static_cast<size_t>(cause)]; }
inline std::string_view name_of(Cause cause) { return info_of(cause).name; }
inline bool is_of_job(Cause cause) { return info_of(cause).of_job; }

}  // namespace gpuwhy
