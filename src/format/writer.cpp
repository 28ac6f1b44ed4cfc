#include "format/writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "format/chunk.hpp"
#include "format/columns.hpp"

namespace gpuwhy::format {
namespace {

/// A string is cut at this length, so that any one fits in a chunk.
constexpr size_t kMaxString = kMaxChunkBytes / 4;

void append_dictionary(std::string& out, uint32_t kind, const StringPool& strings, size_t first) {
  while (first < strings.size()) {
    ColumnWriter writer;
    uint32_t rows = 0;
    for (; first + rows < strings.size() && rows < kMaxChunkRows && writer.payload().size() < kMaxString; ++rows) {
      writer.text(std::string_view(strings.rows()[first + rows]).substr(0, kMaxString));
    }
    append_chunk(out, {kind, rows, static_cast<uint32_t>(first)}, writer.payload());
    first += rows;
  }
}

template <class Id, class Row>
void append_dictionary(std::string& out, uint32_t kind, const Dictionary<Id, Row>& table, size_t first) {
  for (; first < table.size(); first += kMaxChunkRows) {
    const auto rows = std::span(table.rows()).subspan(first, std::min(kMaxChunkRows, table.size() - first));
    append_chunk(out, {kind, static_cast<uint32_t>(rows.size()), static_cast<uint32_t>(first)}, encode(rows));
  }
}

void append_events(std::string& out, const Recording& recording) {
  const auto append = [&](uint32_t kind, const char*, const auto& all) {
    for (size_t first = 0; first < all.size(); first += kMaxChunkRows) {
      const auto rows = std::span(all).subspan(first, std::min(kMaxChunkRows, all.size() - first));
      Interval time = when(rows.front());
      for (const auto& row : rows) time = {std::min(time.start, when(row).start), std::max(time.end, when(row).end)};
      append_chunk(out, {kind, static_cast<uint32_t>(rows.size()), 0, time}, encode(rows));
    }
  };
  for_each_remark_table(recording, append);
  for_each_event_table(recording, append);
}

}  // namespace

std::string Encoder::drain(Recording& recording) {
  std::string out = std::exchange(started_, true) ? "" : file_header();
  out += std::exchange(second_copy_, {});
  for_each_dictionary(recording, [&](uint32_t kind, const char*, auto& table) {
    append_dictionary(second_copy_, kind, table, table.first_unsaved());
    table.mark_saved();
  });
  out += second_copy_;

  recording.sort();
  append_events(out, recording);
  const auto clear = [](uint32_t, const char*, auto& rows) { rows.clear(); };
  for_each_remark_table(recording, clear);
  for_each_event_table(recording, clear);
  return out;
}

std::string Encoder::finish() {
  std::string out = std::exchange(second_copy_, {});
  append_chunk(out, {.kind = kEndKind}, {});
  return out;
}

Fd create_file(const std::string& path, bool overwrite) {
  Fd fd = open_for_writing(path, O_CREAT | (overwrite ? 0 : O_EXCL));
  if (struct stat status{}; !fd && errno == EEXIST && stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode))
    throw system_error("cannot create " + path, EISDIR);
  if (!fd && errno == EEXIST) throw Error(path + " exists: name another file, or overwrite it with --force");
  if (!fd) throw system_error("cannot create " + path);
  claim_or_throw(fd, path);
  if (ftruncate(fd.get(), 0) != 0 && errno != EINVAL) throw system_error("cannot empty " + path);
  return fd;
}

std::string all_dictionaries(const Recording& recording) {
  std::string dictionaries;
  for_each_dictionary(recording, [&](uint32_t kind, const char*, const auto& table) {
    append_dictionary(dictionaries, kind, table, 0);
  });
  return dictionaries;
}

Trimmed trim(std::string_view file, size_t room, const std::function<void(std::string_view)>& keep) {
  file.remove_prefix(std::min(kFileHeaderSize, file.size()));
  size_t allocation_bytes = 0;
  size_t remark_bytes = 0;
  for (ChunkScanner scanner(file); const auto chunk = scanner.next();) {
    allocation_bytes += chunk->kind == kAllocationsKind ? scanner.bytes().size() : 0;
    remark_bytes += chunk->kind >= kFirstRemarkKind ? scanner.bytes().size() : 0;
  }
  Trimmed trimmed{.all_allocations = allocation_bytes <= room / 4};
  room -= std::min(room, remark_bytes + (trimmed.all_allocations ? allocation_bytes : 0));

  const char* const newest = file.data() + file.size() - std::min(room, file.size());
  bool anchored = false;
  for (ChunkScanner scanner(file); const auto chunk = scanner.next();) {
    if (chunk->kind < kFirstEventKind) continue;
    const bool lasting = chunk->kind >= kFirstRemarkKind ||
                         (chunk->kind == kAllocationsKind && trimmed.all_allocations) ||
                         (chunk->kind == kAnchorsKind && !std::exchange(anchored, true));
    if (lasting || scanner.bytes().data() >= newest) {
      keep(scanner.bytes());
    } else {
      trimmed.kept_from = std::max(trimmed.kept_from, chunk->time.end);
    }
  }
  return trimmed;
}

std::string serialize(const Recording& recording) {
  const std::string dictionaries = all_dictionaries(recording);
  std::string out = file_header() + dictionaries;
  append_events(out, recording);
  out += dictionaries;
  append_chunk(out, {.kind = kEndKind}, {});
  return out;
}

void write_file(const Recording& recording, const std::string& path, bool overwrite) {
  const std::string bytes = serialize(recording);
  if (!write_all(create_file(path, overwrite).get(), bytes)) throw system_error("cannot write " + path);
}

}  // namespace gpuwhy::format
