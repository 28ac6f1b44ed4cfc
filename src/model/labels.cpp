#include "model/labels.hpp"

#include <fmt/core.h>

namespace gpuwhy {

std::string uuid_text(std::string_view bytes) {
  if (bytes.size() != 16 || bytes.find_first_not_of('\0') == std::string_view::npos) return {};
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<uint8_t>(bytes[i]));
  }
  return text;
}

RangeKind range_kind_in(std::string_view domain) {
  return domain == "gpuwhy.step" ? RangeKind::step : domain == "gpuwhy.epoch" ? RangeKind::epoch : RangeKind::range;
}

}  // namespace gpuwhy
