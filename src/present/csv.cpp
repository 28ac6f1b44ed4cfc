// One table, as RFC 4180 has it but with "\n" after each row.
#include <fmt/core.h>

#include <unordered_map>

#include "analyze/structure/stacks.hpp"
#include "base/text.hpp"
#include "model/names.hpp"
#include "model/schema.hpp"
#include "present/csv_cell.hpp"
#include "present/export.hpp"

namespace gpuwhy {
namespace {

/// A piece of idle time, with the GPU that the diagnosis keeps it under.
struct IdleRow : IdlePiece {
  DeviceId device{};
};

}  // namespace

template <>
struct Columns<IdleRow> {
  template <class Visit>
  static void each(Visit&& visit) {
    visit("start_ns", &IdleRow::start, Coding::plain);
    visit("end_ns", &IdleRow::end, Coding::plain);
    visit("device", &IdleRow::device, Coding::plain);
    visit("process", &IdleRow::process, Coding::plain);
    visit("cause", &IdleRow::cause, Coding::plain);
    visit("stack", &IdleRow::stack, Coding::plain);
  }
};

namespace {

/// In these columns the model's 0 means unknown or none.
bool counts_from_one(std::string_view column) {
  return column == "correlation" || column == "channel" || column == "event" || column == "thread" ||
         column == "gil_holder";
}

template <class Enum, size_t kCount>
std::string word_for(Enum value, const char* const (&words)[kCount]) {
  return static_cast<size_t>(value) < kCount ? words[static_cast<size_t>(value)] : "";
}

/// Spells out what ids refer to, so that a table stands alone. What is unknown is empty.
class CsvWriter {
 public:
  CsvWriter(const Recording& recording, Output& output)
      : recording_(recording), output_(output), stacks_(recording), origin_(recording.origin()) {}

  template <class Row>
  void write(const std::vector<Row>& rows) {
    std::string& header = output_.next();
    Columns<Row>::each([&]<class Value, class Owner>(const char* name, Value Owner::*, Coding) {
      header.append(heading<Value>(name)).append(",");
    });
    header.back() = '\n';
    for (const Row& row : rows) {
      std::string& line = output_.next();
      Columns<Row>::each([&](std::string_view name, auto member, Coding) {
        if constexpr (std::is_same_v<std::remove_cvref_t<decltype(row.*member)>, Nanos>) {
          line += std::to_string(row.*member - (name == "wall_clock_ns" ? 0 : origin_));
        } else if (const std::string& text = cell(row.*member); text != "0" || !counts_from_one(name)) {
          line += text;
        }
        line += ',';
      });
      line.back() = '\n';
    }
  }

 private:
  template <class Value>
  static std::string_view heading(std::string_view name) {
    if (std::is_same_v<Value, ShapeId>)
      return "grid_x,grid_y,grid_z,block_x,block_y,block_z,registers,static_shared_bytes,dynamic_shared_bytes";
    return std::is_same_v<Value, StackId> ? "file,line,function" : std::is_same_v<Value, ProcessId> ? "pid" : name;
  }

  const std::string& cell(StringId id) {
    const auto [entry, added] = texts_.try_emplace(id);
    if (added) entry->second = csv_cell(demangle(recording_.text(id)));
    return entry->second;
  }

  std::string cell(ShapeId id) const {
    if (id == ShapeId::none) return ",,,,,,,,";
    const Shape& s = recording_.shapes[id];
    return fmt::format("{},{},{},{},{},{},{},{},{}", s.grid_x, s.grid_y, s.grid_z, s.block_x, s.block_y, s.block_z,
                       s.registers, s.static_shared_bytes, s.dynamic_shared_bytes);
  }

  std::string cell(StackId id) {
    const Frame& frame = recording_.frames[stacks_.where(id)];
    return cell(frame.file) + "," + if_known(frame.line > 0, frame.line) + "," + cell(frame.function);
  }

  std::string cell(DeviceId id) const {
    return if_known(recording_.devices[id].index >= 0, recording_.devices[id].index);
  }
  std::string cell(ProcessId id) const {
    return if_known(recording_.processes[id].pid != 0, recording_.processes[id].pid);
  }
  std::string cell(StreamId id) const { return if_known(id != StreamId::none, recording_.streams[id].number); }
  static std::string cell(Reading value) { return if_known(value.known(), *value); }

  static std::string cell(Cause cause) { return std::string(name_of(cause)); }
  static std::string cell(RangeKind kind) { return word_for(kind, {"range", "mark", "step", "epoch", "operator"}); }
  static std::string cell(DelayKind kind) { return word_for(kind, {"jit", "loading", "queue-full", "tracer"}); }

  static std::string cell(CallKind kind) {
    return word_for(kind, {"other", "launch", "copy", "copy-async", "memset", "sync-device", "sync-stream",
                           "sync-event", "event-record", "stream-wait", "allocate", "free", "allocate-async",
                           "free-async", "load", "host-function"});
  }

  template <class Value>
  static std::string cell(Value value) {
    if constexpr (std::is_enum_v<Value>) {
      return if_known(name_of(value) != "unknown", name_of(value));
    } else {
      return fmt::format("{}", value);
    }
  }

  template <class Value>
  static std::string if_known(bool known, Value value) {
    return known ? fmt::format("{}", value) : "";
  }

  const Recording& recording_;
  Output& output_;
  StackReader stacks_;
  Nanos origin_;
  std::unordered_map<StringId, std::string> texts_;
};

void export_csv(const ExportInput& input, Output& output) {
  CsvWriter writer(input.recording, output);
  for_each_event_table(input.recording, [&](int, const char* name, const auto& rows) {
    if (name == input.table) writer.write(rows);
  });
  if (input.table != "idle") return;
  std::vector<IdleRow> rows;
  for (const DeviceReport& report : input.diagnosis.devices) {
    if (!report.trace) continue;
    for (const IdlePiece& piece : report.trace->idle) rows.push_back({piece, report.device});
  }
  writer.write(rows);
}

}  // namespace

const Exporter kCsvExporter{"csv", export_csv};

std::vector<std::string> csv_tables() {
  std::vector<std::string> names{"idle"};
  const Recording empty;
  for_each_event_table(empty, [&](int, const char* name, const auto&) { names.emplace_back(name); });
  return names;
}

}  // namespace gpuwhy
