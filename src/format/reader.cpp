#include "format/reader.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

#include "base/error.hpp"
#include "format/chunk.hpp"
#include "format/columns.hpp"

namespace gpuwhy::format {
namespace {

/// A dictionary chunk may leave a hole before itself, where both copies of another were lost; but not a vast one.
constexpr size_t kMaxHole = 16 * kMaxChunkRows;

/// Times beyond this would overflow when added and subtracted.
bool is_sane(Interval time) { return time.start > -kForever && time.start <= time.end && time.end < kForever; }

void read_dictionary(StringPool& strings, const ChunkInfo& chunk, std::string_view payload) {
  ColumnReader reader(payload, chunk.rows);
  for (size_t i = 0; i < chunk.rows; ++i) strings.edit(StringPool::id_at(chunk.first_row + i)) = reader.text();
}

template <class Id, class Row>
void read_dictionary(Dictionary<Id, Row>& table, const ChunkInfo& chunk, std::string_view payload) {
  std::vector<Row> rows(chunk.rows);
  decode(payload, std::span(rows));
  for (size_t i = 0; i < rows.size(); ++i) {
    if constexpr (std::is_same_v<Row, Traced>) {
      if (!is_sane(when(rows[i]))) throw Error("a time is out of range");
    }
    table.edit(table.id_at(chunk.first_row + i)) = rows[i];
  }
}

template <class Row>
void read_events(std::vector<Row>& table, const ChunkInfo& chunk, std::string_view payload) {
  std::vector<Row> rows(chunk.rows);
  decode(payload, std::span(rows));
  for (const Row& row : rows) {
    if (!is_sane(when(row))) throw Error("a time is out of range");
  }
  table.insert(table.end(), rows.begin(), rows.end());
}

void read_chunk(Recording& recording, const ChunkInfo& chunk, ChunkScanner& scanner) {
  for_each_dictionary(recording, [&](uint32_t kind, const char*, auto& table) {
    if (kind != chunk.kind) return;
    if (chunk.first_row > table.size() + kMaxHole) throw Error("an id is out of range");
    read_dictionary(table, chunk, scanner.payload());
  });
  const auto events = [&](uint32_t kind, const char*, auto& table) {
    if (kind == chunk.kind) read_events(table, chunk, scanner.payload());
  };
  for_each_event_table(recording, events);
  for_each_remark_table(recording, events);
}

/// Sizes each table once, so that growing it never holds two copies.
void reserve(Recording& recording, std::string_view chunks) {
  constexpr size_t kMostReserved = 1U << 26U;
  std::map<uint32_t, size_t> rows;
  ChunkScanner scanner(chunks);
  while (const auto chunk = scanner.next()) rows[chunk->kind] += chunk->rows;
  for_each_event_table(
      recording, [&](uint32_t kind, const char*, auto& table) { table.reserve(std::min(rows[kind], kMostReserved)); });
}

void check_header(std::string_view bytes) {
  if (!is_recording(bytes)) throw Error("it is not a gpuwhy recording");
  if (bytes.size() < kFileHeaderSize) throw Error("it ends inside its header");
  uint32_t version = 0;
  std::memcpy(&version, bytes.data() + kMagic.size(), sizeof version);
  if (version > kVersion) {
    throw Error(
        fmt::format("it has format version {}, and this gpuwhy reads up to {}: upgrade gpuwhy", version, kVersion));
  }
}

}  // namespace

bool is_recording(std::string_view bytes) { return bytes.starts_with(kMagic); }

Recording read(std::string_view bytes) {
  check_header(bytes);
  bytes.remove_prefix(kFileHeaderSize);
  Recording recording;
  reserve(recording, bytes);

  ChunkScanner scanner(bytes);
  uint64_t malformed = 0;
  bool ended = false;
  while (const auto chunk = scanner.next()) {
    ended |= chunk->kind == kEndKind;
    try {
      read_chunk(recording, *chunk, scanner);
    } catch (const Error&) {
      ++malformed;
    }
  }
  if (const uint64_t damaged = scanner.damaged() + malformed; damaged > 0) {
    recording.add_loss("damaged_chunks", static_cast<double>(damaged));
  }
  if (!ended) {
    recording.add_notice("The file has no end: it is still being written, was cut short, or its recorder was killed.");
  }
  recording.sort();
  return recording;
}

}  // namespace gpuwhy::format
