// The container of a .gpuwhy file: its header and its chunks. docs/file-format.md describes the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/types.hpp"

namespace gpuwhy::format {

constexpr uint32_t kVersion = 1;
constexpr std::string_view kMagic{"\x89GPUWHY\n", 8};
constexpr size_t kFileHeaderSize = 12;

/// Holds no rows. A file without it is still being written, or its recorder died.
constexpr uint32_t kEndKind = 0;

// Of the tables in model/schema.hpp, those that the format treats apart.
constexpr uint32_t kFirstEventKind = 32;
constexpr uint32_t kOperationsKind = 32;
constexpr uint32_t kAllocationsKind = 35;
constexpr uint32_t kAnchorsKind = 42;
constexpr uint32_t kFirstRemarkKind = 96;

/// Limits on one chunk, which bound what a hostile file can make a reader allocate at a time.
constexpr size_t kMaxChunkRows = 1U << 16U;
constexpr size_t kMaxChunkBytes = 64U << 20U;

struct ChunkInfo {
  uint32_t kind = 0;  ///< The table's number in model/schema.hpp.
  uint32_t rows = 0;
  uint32_t first_row = 0;  ///< In a dictionary, the index of the first row.
  Interval time;
};

std::string file_header();

/// Compresses `payload` and appends it to `out` as a chunk.
void append_chunk(std::string& out, const ChunkInfo& info, std::string_view payload);

/// Walks the chunks after the file's header, stepping over damage.
class ChunkScanner {
 public:
  explicit ChunkScanner(std::string_view bytes) : rest_(bytes), total_(bytes.size()) {}

  /// The next chunk whose checksum holds. Throws `Error` where the search would take too long.
  std::optional<ChunkInfo> next();

  /// The contents of the chunk that `next` gave. Throws `Error` where they do not decompress.
  std::string_view payload();
  size_t payload_size() const { return plain_size_; }

  /// That chunk as it lies in the file, header included.
  std::string_view bytes() const;

  /// Stretches of bytes that were no whole chunk, not counting a last one that merely stops short.
  uint64_t damaged() const { return damaged_; }

 private:
  std::string_view rest_;
  size_t total_;
  size_t summed_in_vain_ = 0;
  std::string_view packed_;
  size_t plain_size_ = 0;
  std::string plain_;
  uint64_t damaged_ = 0;
};

}  // namespace gpuwhy::format
