// Dates and times in a log, however they are spelled.
#pragma once

#include <array>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "model/types.hpp"

namespace gpuwhy::logs {

constexpr Nanos kHour = 3600 * kSecond;
constexpr Nanos kDay = 24 * kHour;

/// A date such as 03/04/25 has a reading for each order: month first, day first and year first.
constexpr size_t kDateOrders = 3;

/// What a stamp says besides the time of day.
struct Date {
  std::array<std::optional<int64_t>, kDateOrders> days;  ///< Since the epoch, in each order that gives a date.
  Nanos cycle = 0;     ///< Where there is no day, what the time starts again after: a day or an hour.
  bool local = false;  ///< It has no offset from UTC, so that daylight saving time moves it.

  bool operator==(const Date&) const = default;
};

struct Stamp {
  Date date;
  Nanos time = 0;  ///< Since midnight.
};

/// Finds out how the first stamp is spelled, and again only when that spelling stops fitting.
class StampReader {
 public:
  std::optional<Stamp> read(std::string_view text);

 private:
  /// A format of strptime's kind for each order.
  using Spelling = std::array<std::string, kDateOrders>;

  struct Match {
    Stamp stamp;
    size_t length = 0;
    bool complete = false;  ///< It does not have a day that lacks its year.
  };

  Match match(const std::string& text, const Spelling& spelling);
  Spelling find_spelling(const std::string& text);

  std::istringstream stream_;
  Spelling spelling_;
};

}  // namespace gpuwhy::logs
