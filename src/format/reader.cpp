#include "format/reader.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "format/chunk.hpp"
#include "format/columns.hpp"
#include "model/limits.hpp"
#include "model/select.hpp"
#include "model/stretches.hpp"

namespace gpuwhy::format {
namespace {

/// A dictionary chunk may leave a hole before itself, where both copies of another were lost; but not a vast one.
constexpr size_t kMaxHole = 16 * kMaxChunkRows;

/// Large enough that a week has a few thousand blocks, and a stretch some tens of thousands of operations.
constexpr size_t kBlockBytes = 1U << 20U;
constexpr size_t kStretchBytes = 3U << 20U;

/// A recording takes up to some tens of times its size in memory. Rows of zeros could claim a million times.
constexpr size_t kMostInflation = 1000;
constexpr size_t kAlwaysInflated = 253U << 20U;

void read_dictionary(StringPool& strings, const ChunkInfo& chunk, std::string_view payload) {
  ColumnReader reader(payload);
  for (size_t i = 0; i < chunk.rows; ++i) strings.edit(StringPool::id_at(chunk.first_row + i)) = reader.text();
}

template <class Id, class Row>
void read_dictionary(Dictionary<Id, Row>& table, const ChunkInfo& chunk, std::string_view payload) {
  std::vector<Row> rows;
  decode(payload, chunk.rows, rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if constexpr (std::is_same_v<Row, Traced>) {
      if (!is_sound(when(rows[i]))) throw Error("a time is out of range");
    } else if constexpr (std::is_same_v<Row, Process>) {
      if (!is_sound(rows[i].start) || !is_sound(rows[i].end)) throw Error("a time is out of range");
    }
    table.edit(table.id_at(chunk.first_row + i)) = rows[i];
  }
}

template <class Row>
void read_events(std::vector<Row>& table, const ChunkInfo& chunk, std::string_view payload, Interval time) {
  const size_t before = table.size();
  size_t kept = before;
  try {
    decode(payload, chunk.rows, table);
    for (size_t i = before; i < table.size(); ++i) {
      const Row& row = table[i];
      if (!is_sound(when(row))) throw Error("a time is out of range");
      if constexpr (std::is_same_v<Row, ClockAnchor>) {
        // Half, or the range would end in 2043.
        if (!is_sound(row.wall_clock / 2)) throw Error("a date is out of range");
      }
      if (time.contains(when(row).start) && kept++ != i) table[kept - 1] = row;
    }
  } catch (const Error&) {
    table.resize(before);
    throw;
  }
  table.resize(kept);
}

/// False where the chunk is malformed.
bool read_chunk(Recording& recording, const ChunkInfo& chunk, ChunkScanner& scanner, Interval time) try {
  for_each_dictionary(recording, [&](uint32_t kind, const char*, auto& table) {
    if (kind != chunk.kind) return;
    if (chunk.first_row > table.size() + kMaxHole) throw Error("an id is out of range");
    read_dictionary(table, chunk, scanner.payload());
  });
  const auto events = [&](uint32_t kind, const char*, auto& table) {
    if (kind == chunk.kind) read_events(table, chunk, scanner.payload(), time);
  };
  for_each_event_table(recording, events);
  for_each_remark_table(recording, events);
  return true;
} catch (const Error&) {
  return false;
}

/// The memory that reading a chunk fills, the hole before it in a dictionary included.
size_t inflated_size(const Recording& recording, const ChunkInfo& chunk, size_t payload_size) {
  size_t bytes = payload_size;
  for_each_dictionary(recording, [&]<class Table>(uint32_t kind, const char*, const Table& table) {
    const size_t hole = std::min(chunk.first_row - std::min<size_t>(chunk.first_row, table.size()), kMaxHole);
    if (kind == chunk.kind) bytes += (hole + chunk.rows) * sizeof(typename Table::Row);
  });
  const auto events = [&]<class Row>(uint32_t kind, const char*, const std::vector<Row>&) {
    if (kind == chunk.kind) bytes += chunk.rows * sizeof(Row);
  };
  for_each_event_table(recording, events);
  for_each_remark_table(recording, events);
  return bytes;
}

bool holds_events(const ChunkInfo& chunk) { return chunk.kind >= kFirstEventKind && chunk.kind < kFirstRemarkKind; }
bool touches(Interval rows, Interval time) { return rows.start < time.end && rows.end >= time.start; }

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
  Reader reader(bytes);
  Recording recording = read_stretches(reader);
  if (reader.extent().start > reader.origin()) select(recording, {.from = reader.extent().start - reader.origin()});
  return recording;
}

Reader::Reader(std::string_view bytes, Release release) : release_(std::move(release)) {
  check_header(bytes);
  survey(bytes.substr(kFileHeaderSize));
  if (extent_.start > extent_.end) extent_ = {};
  if (origin_ == 0) origin_ = extent_.start;
  extent_.start = std::min(extent_.start, origin_);
  const Nanos kept_from = parse_integer<Nanos>(recording_.fact(FactKey::kept_from).value_or("")).value_or(0);
  if (kept_from > 0 && kept_from < extent_.end - origin_) {
    extent_.start = origin_ + kept_from;
    recording_.add_notice(fmt::format("The first {} were discarded, to stay within --max-size.",
                                      format_time(static_cast<double>(kept_from))));
  }
}

void Reader::survey(std::string_view chunks) {
  std::map<uint32_t, size_t> row_bytes;
  for_each_event_table(recording_, [&]<class Row>(uint32_t kind, const char*, const std::vector<Row>&) {
    row_bytes[kind] = sizeof(Row);
  });

  ChunkScanner scanner(chunks);
  uint64_t malformed = 0;
  size_t held = 0;
  size_t inflated = 0;
  bool ended = false;
  while (const auto chunk = scanner.next()) {
    inflated += inflated_size(recording_, *chunk, scanner.payload_size());
    const auto so_far = static_cast<size_t>(scanner.bytes().data() - chunks.data()) + scanner.bytes().size();
    if (inflated > kAlwaysInflated + (kMostInflation * so_far)) {
      throw Error(fmt::format("it inflates more than {} times, which no real recording does", kMostInflation));
    }
    if (blocks_.empty() || blocks_.back().bytes.size() >= kBlockBytes) {
      if (release_ && !blocks_.empty()) release_(blocks_.back().bytes);
      blocks_.push_back({scanner.bytes()});
    }
    Block& block = blocks_.back();
    block.bytes = {block.bytes.data(), scanner.bytes().data() + scanner.bytes().size()};
    ended |= chunk->kind == kEndKind;
    if (!holds_events(*chunk)) {
      malformed += read_chunk(recording_, *chunk, scanner, kAllTime) ? 0 : 1;
    } else if (!is_sound(chunk->time)) {
      ++malformed;
    } else if (row_bytes.contains(chunk->kind)) {
      block.time = {std::min(block.time.start, chunk->time.start), std::max(block.time.end, chunk->time.end)};
      extent_ = {std::min(extent_.start, chunk->time.start), std::max(extent_.end, chunk->time.end)};
      if (chunk->kind == kAnchorsKind && origin_ == 0) origin_ = chunk->time.start;
      const Nanos last = divisions_.empty() ? -kForever : divisions_.back();
      if (held >= kStretchBytes && chunk->time.start > last &&
          (chunk->kind == kOperationsKind || chunk->kind == kAnchorsKind)) {
        divisions_.push_back(chunk->time.start);
        held = 0;
      }
      held += chunk->time.end >= last ? chunk->rows * row_bytes[chunk->kind] : 0;
    }
  }
  count_damage(scanner.damaged() + malformed);
  check_limits(recording_, extent_);
  if (!ended) recording_.add_loss(LossKind::last_seconds, {});
}

void Reader::add_allocations(Interval time) { add(time, kAllocationsKind); }

void Reader::add(Interval time, uint32_t only_kind) {
  const auto each_chunk = [&](const std::function<void(const ChunkInfo&, ChunkScanner&)>& visit) {
    for (const Block& block : blocks_) {
      if (!touches(block.time, time)) continue;
      for (ChunkScanner scanner(block.bytes); const auto chunk = scanner.next();) {
        const bool wanted = only_kind != 0 ? chunk->kind == only_kind : holds_events(*chunk);
        if (wanted && is_sound(chunk->time) && touches(chunk->time, time)) visit(*chunk, scanner);
      }
      if (release_) release_(block.bytes);
    }
  };

  // Each table is sized once, so that growing it never holds two copies.
  constexpr size_t kMostReserved = 1U << 26U;
  std::map<uint32_t, size_t> rows;
  each_chunk([&](const ChunkInfo& chunk, ChunkScanner&) { rows[chunk.kind] += chunk.rows; });
  for_each_event_table(recording_, [&](uint32_t kind, const char*, auto& table) {
    table.reserve(table.size() + std::min(rows[kind], kMostReserved));
  });

  uint64_t malformed = 0;
  each_chunk([&](const ChunkInfo& chunk, ChunkScanner& scanner) {
    malformed += !read_chunk(recording_, chunk, scanner, time) && time.contains(chunk.time.start) ? 1 : 0;
  });
  count_damage(malformed);
  recording_.sort();
}

void Reader::count_damage(uint64_t chunks) {
  if (chunks > 0) recording_.add_loss(LossKind::damaged_chunks, static_cast<double>(chunks));
}

}  // namespace gpuwhy::format
