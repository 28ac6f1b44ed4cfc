#pragma once

#include <array>
#include <map>
#include <vector>

#include "model/entities.hpp"

namespace gpuwhy::smi {

/// What a row says of its GPU.
struct Gpu {
  Device device;
  StringId serial{};

  /// Whether more than its name is known.
  bool is_identified() const;
};

/// The GPUs of a log. Rows are of one GPU only if they agree in every field that both have: machines, containers and
/// jobs each count from index 0, and people who share a log may give all GPUs one UUID.
class Gpus {
 public:
  /// Its place in `all()`. Throws `TooLarge`.
  uint16_t find_or_add(const Gpu& gpu);

  const std::vector<Gpu>& all() const { return gpus_; }

 private:
  /// Zero is unknown.
  using Identity = std::array<uint32_t, 6>;

  static Identity identity_of(const Gpu& gpu);

  std::vector<Gpu> gpus_;
  std::vector<Identity> identities_;  ///< All that any row has said of each.
  std::map<Identity, uint16_t> seen_;
};

}  // namespace gpuwhy::smi
