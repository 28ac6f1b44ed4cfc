#include "format/chunk.hpp"

#include <xxhash.h>
#include <zstd.h>

#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>

#include "base/error.hpp"

namespace gpuwhy::format {
namespace {

static_assert(std::endian::native == std::endian::little, "headers are written as they lie in memory");

constexpr std::string_view kSync{"\xF7GWY", 4};
constexpr int kCompressionLevel = 3;

/// As a multiple of the file's size.
constexpr size_t kMostSummedInVain = 64;

struct Header {
  char sync[4];
  uint32_t packed_size;
  uint64_t checksum;  ///< XXH3-64 of all that follows it: the rest of the header and the packed bytes.
  uint32_t kind;
  uint32_t rows;
  uint32_t first_row;
  uint32_t plain_size;
  int64_t start;
  int64_t end;
};
static_assert(sizeof(Header) == 48);

uint64_t checksum(std::string_view chunk) {
  chunk.remove_prefix(offsetof(Header, kind));
  return XXH3_64bits(chunk.data(), chunk.size());
}

}  // namespace

std::string file_header() {
  std::string header(kMagic);
  header.append(reinterpret_cast<const char*>(&kVersion), sizeof kVersion);
  return header;
}

void append_chunk(std::string& out, const ChunkInfo& info, std::string_view payload) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  const size_t at = out.size();
  const size_t room = ZSTD_compressBound(payload.size());
  out.resize(at + sizeof(Header) + room);
  const size_t packed = ZSTD_compressCCtx(context.get(), &out[at + sizeof(Header)], room, payload.data(),
                                          payload.size(), kCompressionLevel);
  if (ZSTD_isError(packed) != 0) throw Error(std::string("cannot compress: ") + ZSTD_getErrorName(packed));
  out.resize(at + sizeof(Header) + packed);

  Header header{.packed_size = static_cast<uint32_t>(packed),
                .kind = info.kind,
                .rows = info.rows,
                .first_row = info.first_row,
                .plain_size = static_cast<uint32_t>(payload.size()),
                .start = info.time.start,
                .end = info.time.end};
  kSync.copy(header.sync, sizeof header.sync);
  std::memcpy(&out[at], &header, sizeof header);
  header.checksum = checksum(std::string_view(out).substr(at));
  std::memcpy(&out[at], &header, sizeof header);
}

std::optional<ChunkInfo> ChunkScanner::next() {
  bool skipped = false;
  bool corrupt = false;
  while (rest_.size() >= sizeof(Header)) {
    Header header{};
    std::memcpy(&header, rest_.data(), sizeof header);
    const size_t size = sizeof header + header.packed_size;
    const bool plausible = rest_.starts_with(kSync) && header.rows <= kMaxChunkRows &&
                           header.plain_size <= kMaxChunkBytes &&
                           header.packed_size <= ZSTD_compressBound(header.plain_size);
    if (plausible && size <= rest_.size() && checksum(rest_.substr(0, size)) == header.checksum) {
      damaged_ += skipped ? 1 : 0;
      packed_ = rest_.substr(sizeof header, header.packed_size);
      plain_size_ = header.plain_size;
      rest_.remove_prefix(size);
      return ChunkInfo{header.kind, header.rows, header.first_row, {header.start, header.end}};
    }
    // Headers that overlap, each claiming a long chunk, would have the same bytes summed without end.
    summed_in_vain_ += plausible && size <= rest_.size() ? size : 0;
    if (summed_in_vain_ > kMostSummedInVain * total_) throw Error("it is too damaged to be searched for whole chunks");
    if (!skipped) corrupt = !plausible || size <= rest_.size();
    skipped = true;
    rest_.remove_prefix(std::min(rest_.find(kSync, 1), rest_.size()));
  }
  damaged_ += corrupt ? 1 : 0;
  rest_ = {};
  return std::nullopt;
}

std::string_view ChunkScanner::bytes() const {
  return {packed_.data() - sizeof(Header), packed_.size() + sizeof(Header)};
}

std::string_view ChunkScanner::payload() {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  plain_.resize(plain_size_);
  if (ZSTD_decompressDCtx(context.get(), plain_.data(), plain_.size(), packed_.data(), packed_.size()) != plain_size_) {
    throw Error("a chunk does not decompress");
  }
  return plain_;
}

}  // namespace gpuwhy::format
