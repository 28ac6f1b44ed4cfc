// What the analysis has to say, without words: a name for the kind of statement, and the figures that go with it.
// present/catalog has the sentence for each name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/types.hpp"

namespace gpuwhy {

/// A named value with its unit. Times are nanoseconds, rates are bytes a second, and shares go from 0 to 1.
struct Quantity {
  enum class Unit : uint8_t { flag, number, count, time, bytes, rate, share, text, ranks, gpus, processes };

  std::string name;
  Unit unit{};
  double number = 0;
  std::string text;          ///< The name of a kernel, a call, a line or the like.
  std::vector<int32_t> ids;  ///< Of ranks, GPUs or processes.

  bool operator==(const Quantity&) const = default;
};

struct Statement {
  Statement() = default;
  explicit Statement(std::string_view kind) : name(kind) {}

  // Each adds a figure, unless its value is unknown, false or empty.
  Statement& number(std::string_view key, Reading value) { return add(key, Quantity::Unit::number, value); }
  Statement& count(std::string_view key, Reading value) { return add(key, Quantity::Unit::count, value); }
  Statement& time(std::string_view key, Reading value) { return add(key, Quantity::Unit::time, value); }
  Statement& bytes(std::string_view key, Reading value) { return add(key, Quantity::Unit::bytes, value); }
  Statement& rate(std::string_view key, Reading value) { return add(key, Quantity::Unit::rate, value); }
  Statement& share(std::string_view key, Reading value) { return add(key, Quantity::Unit::share, value); }
  Statement& flag(std::string_view key, bool value) { return value ? add(key, Quantity::Unit::flag, 1) : *this; }
  Statement& text(std::string_view key, std::string_view value);
  Statement& ids(std::string_view key, Quantity::Unit unit, std::vector<int32_t> values);

  /// Null where it has none of that name.
  const Quantity* find(std::string_view key) const;

  bool operator==(const Statement&) const = default;

  std::string name;
  std::vector<Quantity> figures;

 private:
  Statement& add(std::string_view key, Quantity::Unit unit, Reading value);
};

/// For a figure that is there only if `known`.
inline Reading known_when(bool known, double value) { return known ? Reading(value) : Reading(); }

}  // namespace gpuwhy
