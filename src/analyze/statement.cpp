#include "analyze/statement.hpp"

namespace gpuwhy {

Statement& Statement::add(std::string_view key, Quantity::Unit unit, Reading value) {
  if (std::isfinite(*value)) figures.push_back({std::string(key), unit, *value});
  return *this;
}

Statement& Statement::text(std::string_view key, std::string_view value) {
  if (!value.empty()) figures.push_back({std::string(key), Quantity::Unit::text, 0, std::string(value)});
  return *this;
}

Statement& Statement::ids(std::string_view key, Quantity::Unit unit, std::vector<int32_t> values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  if (!values.empty()) figures.push_back({std::string(key), unit, 0, {}, std::move(values)});
  return *this;
}

const Quantity* Statement::find(std::string_view key) const {
  const auto found = std::ranges::find(figures, key, &Quantity::name);
  return found != figures.end() ? &*found : nullptr;
}

}  // namespace gpuwhy
