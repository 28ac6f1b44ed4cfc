// What every JSON output shares. A value that is unknown is written as null, and never as zero.
#pragma once

#include <nlohmann/json.hpp>

#include "model/types.hpp"

namespace gpuwhy {

using Json = nlohmann::ordered_json;

template <class Value>
Json known_if(bool known, const Value& value) {
  return known ? Json(value) : Json();
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(std::string_view text) { return known_if(!text.empty(), text); }

/// For a GPU's index or a rank, which are negative where unknown.
inline Json index_or_null(int32_t index) { return known_if(index >= 0, index); }

/// Rounded to one part in `parts`.
inline Json real(Reading value, double parts = 1e4) {
  return known_if(value.known(), std::round(*value * parts) / parts);
}

inline Json whole(Reading value) { return value ? Json(std::llround(*value)) : Json(); }

/// The first `most` of `rows`, each passed through `convert`.
template <class Rows, class Convert>
Json array_of(const Rows& rows, Convert convert, size_t most = SIZE_MAX) {
  Json array = Json::array();
  for (const auto& row : rows) {
    if (array.size() == most) break;
    array.push_back(convert(row));
  }
  return array;
}

/// With a newline at the end, and on one line if `indent` is -1. Bytes that are not UTF-8 are replaced.
inline std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gpuwhy
