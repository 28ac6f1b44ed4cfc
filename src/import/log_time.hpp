// Dates and times in a log, however they are spelled.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/types.hpp"

namespace gpuwhy::logs {

/// A time as it is spelled, which may leave things open.
struct Stamp {
  std::optional<int64_t> day;      ///< Since the epoch, with the month before the day where either could be.
  std::optional<int64_t> swapped;  ///< The same with the day before the month.
  Nanos time = 0;                  ///< Since midnight.
  Nanos cycle = 0;                 ///< Where there is no day, what `time` starts again after: a day or an hour.
  std::string_view text;
};

std::optional<Stamp> parse_stamp(std::string_view text);

/// The times of a log's rows since the earliest. Throws `Ambiguity` where the order of day and month matters and
/// nothing tells it.
std::vector<Nanos> resolve(const std::vector<Stamp>& stamps);

}  // namespace gpuwhy::logs
