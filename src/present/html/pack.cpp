#include "present/html/pack.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <bit>
#include <memory>
#include <new>

namespace gpuwhy::html {
namespace {

uint64_t zigzag(int64_t value) { return (static_cast<uint64_t>(value) << 1U) ^ static_cast<uint64_t>(value >> 63); }

// Browsers decompress zlib's format by themselves, and not yet zstd's.
std::string deflated(std::initializer_list<std::string_view> parts) {
  // Most bytes are the noise in times, where longer searches and short matches gain nothing.
  constexpr int kLevel = 4;
  constexpr size_t kStep = 1U << 20U;
  z_stream stream{};
  if (deflateInit2(&stream, kLevel, Z_DEFLATED, MAX_WBITS, MAX_MEM_LEVEL, Z_FILTERED) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
  std::string out;
  const auto feed = [&](std::string_view piece, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(piece.data());
    stream.avail_in = static_cast<uInt>(piece.size());
    do {
      out.resize(stream.total_out + kStep);
      stream.next_out = reinterpret_cast<Bytef*>(out.data() + stream.total_out);
      stream.avail_out = kStep;
      deflate(&stream, flush);
    } while (stream.avail_out == 0);
  };
  for (const std::string_view part : parts) {
    for (size_t at = 0; at < part.size(); at += kStep) feed(part.substr(at, kStep), Z_NO_FLUSH);
  }
  feed({}, Z_FINISH);
  out.resize(stream.total_out);
  return out;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i) bits = bits << 8U | (i < group.size() ? static_cast<uint8_t>(group[i]) : 0U);
    for (size_t i = 0; i < 4; ++i) text += i <= group.size() ? kDigits[bits >> (18 - (6 * i)) & 63U] : '=';
  }
  return text;
}

}  // namespace

std::array<size_t, 3> Columns::add(const std::vector<int64_t>& values) {
  uint64_t bits = 0;
  for (const int64_t value : values) bits |= zigzag(value);
  const size_t offset = bytes_.size();
  const size_t planes = (static_cast<size_t>(std::bit_width(bits)) + 7) / 8;
  for (size_t plane = 0; plane < planes; ++plane) {
    for (const int64_t value : values) bytes_ += static_cast<char>(zigzag(value) >> (8 * plane));
  }
  return {offset, values.size(), planes};
}

std::string Columns::pack(std::string_view json) const {
  std::string length;
  for (size_t byte = 0; byte < 4; ++byte) length += static_cast<char>(json.size() >> (8 * byte));
  return base64(deflated({length, json, bytes_}));
}

}  // namespace gpuwhy::html
