// A model of PyTorch's CUDA allocator, on one stream and with its default settings.
//
// It takes the smallest free piece that fits, and splits that. Where none fits, it reserves a segment; and where that
// would pass its limit, it first gives back the segments that are wholly free. Pieces merge only within a segment.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace gpuwhy {

class CachingAllocator {
 public:
  /// Blocks up to this size have segments of their own.
  static constexpr uint64_t kLargestSmall = 1U << 20U;

  static constexpr uint64_t rounded(uint64_t bytes, uint64_t unit = 512) { return (bytes + unit - 1) / unit * unit; }

  explicit CachingAllocator(uint64_t limit) : limit_(limit) {}

  /// The block's address; nothing where it runs out.
  std::optional<uint64_t> allocate(uint64_t bytes);
  void release(uint64_t address);

  uint64_t reserved() const { return reserved_; }

 private:
  struct Piece {
    uint64_t bytes = 0;
    uint64_t segment = 0;  ///< Its address.
    uint64_t segment_bytes = 0;
    bool is_small = false;
    bool is_free = true;
  };

  bool reserve(uint64_t bytes);
  std::set<std::pair<uint64_t, uint64_t>>& pool(bool is_small) { return free_[is_small ? 1 : 0]; }

  uint64_t limit_;
  uint64_t reserved_ = 0;
  uint64_t next_address_ = UINT64_MAX / 2;
  std::map<uint64_t, Piece> pieces_;
  std::array<std::set<std::pair<uint64_t, uint64_t>>, 2> free_;  ///< By size, and then by address.
};

}  // namespace gpuwhy
