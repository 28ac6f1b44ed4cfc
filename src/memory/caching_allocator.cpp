#include "memory/caching_allocator.hpp"

#include <algorithm>
#include <utility>

namespace gpuwhy {
namespace {

constexpr uint64_t segment_for(uint64_t bytes) {
  constexpr uint64_t kMiB = 1U << 20U;
  return bytes <= CachingAllocator::kLargestSmall ? 2 * kMiB
         : bytes < 10 * kMiB                      ? 20 * kMiB
                                                  : CachingAllocator::rounded(bytes, 2 * kMiB);
}

}  // namespace

// The driver hands out falling addresses, which decides between free pieces of one size.
bool CachingAllocator::reserve(uint64_t bytes) {
  const uint64_t segment = segment_for(bytes);
  if (reserved_ + segment > limit_) {
    std::erase_if(pieces_, [&](const auto& entry) {
      const auto& [address, piece] = entry;
      if (!piece.is_free || piece.bytes != piece.segment_bytes) return false;
      pool(piece.is_small).erase({piece.bytes, address});
      reserved_ -= piece.bytes;
      return true;
    });
  }
  if (reserved_ + segment > limit_) return false;
  reserved_ += segment;
  next_address_ -= segment;
  pieces_[next_address_] = {segment, next_address_, segment, bytes <= kLargestSmall};
  pool(bytes <= kLargestSmall).emplace(segment, next_address_);
  return true;
}

std::optional<uint64_t> CachingAllocator::allocate(uint64_t bytes) {
  bytes = rounded(std::max<uint64_t>(bytes, 1));
  auto& free = pool(bytes <= kLargestSmall);
  if (free.lower_bound({bytes, 0}) == free.end() && !reserve(bytes)) return std::nullopt;
  const uint64_t address = free.extract(free.lower_bound({bytes, 0})).value().second;
  Piece& piece = pieces_[address];
  if (const uint64_t rest = piece.bytes - bytes; rest > (piece.is_small ? 0 : kLargestSmall)) {
    (pieces_[address + bytes] = piece).bytes = rest;
    free.emplace(rest, address + bytes);
    piece.bytes = bytes;
  }
  piece.is_free = false;
  return address;
}

void CachingAllocator::release(uint64_t address) {
  auto piece = pieces_.find(address);
  auto& free = pool(piece->second.is_small);
  const auto joins = [&](auto other) {
    return other->second.is_free && other->second.segment == piece->second.segment;
  };
  if (const auto next = std::next(piece); next != pieces_.end() && joins(next)) {
    free.erase({next->second.bytes, next->first});
    piece->second.bytes += next->second.bytes;
    pieces_.erase(next);
  }
  if (piece != pieces_.begin() && joins(std::prev(piece))) {
    const auto before = std::prev(piece);
    free.erase({before->second.bytes, before->first});
    before->second.bytes += piece->second.bytes;
    pieces_.erase(std::exchange(piece, before));
  }
  piece->second.is_free = true;
  free.emplace(piece->second.bytes, piece->first);
}

}  // namespace gpuwhy
