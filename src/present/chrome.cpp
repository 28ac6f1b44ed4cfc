// Chrome's trace event JSON.
#include <fmt/core.h>

#include <utility>

#include "present/export.hpp"
#include "present/tracks.hpp"

namespace gpuwhy {
namespace {

std::string json_string(std::string_view utf8) {
  std::string text = "\"";
  for (const char c : utf8) {
    if (static_cast<unsigned char>(c) < ' ') {
      text += fmt::format("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

/// Written from the integer, since a double would round.
std::string microseconds(Nanos time) { return fmt::format("{}.{:03}", time / kMicrosecond, time % kMicrosecond); }

/// A GPU or process is one of the format's processes, and each of its tracks a thread.
class ChromeWriter : public TrackWriter {
 public:
  explicit ChromeWriter(Output& output) : output_(output) {}

  void declare(const Track& track) override {
    if (track.counter) return;
    const char* const kind = track.group == 0 ? "process" : "thread";
    add(track, 'M', fmt::format(R"("name":"{}_name","args":{{"name":{}}})", kind, json_string(track.name)));
    add(track, 'M', fmt::format(R"("name":"{}_sort_index","args":{{"sort_index":{}}})", kind, track.id));
  }

  void slice(const Track& track, Interval time, const Slice& slice) override {
    std::string arguments;
    for (const auto& [name, value] : slice.arguments) {
      const auto* const text = std::get_if<std::string>(&value);
      arguments += fmt::format(R"({}"{}":{})", arguments.empty() ? "" : ",", name,
                               text != nullptr ? json_string(*text) : std::to_string(std::get<int64_t>(value)));
    }
    const std::string start = microseconds(time.start);
    add(track, 'X',
        fmt::format(R"("ts":{},"dur":{},"cat":"{}","name":{},"args":{{{}}})", start, microseconds(time.length()),
                    slice.category, json_string(slice.name), arguments));
    if (const uint64_t arrow = slice.launches + slice.launched_by; arrow != 0) {
      add(track, slice.launches != 0 ? 's' : 'f',
          fmt::format(R"("ts":{},"cat":"launch","name":"launch","bp":"e","id":{})", start, arrow));
    }
  }

  void value(const Track& track, Nanos time, double value) override {
    add(track, 'C',
        fmt::format(R"("ts":{},"name":{},"args":{{"value":{}}})", microseconds(time), json_string(track.name), value));
  }

 private:
  void add(const Track& track, char phase, std::string_view fields) {
    output_.next() += fmt::format(R"({}{{"ph":"{}","pid":{},"tid":{},{}}})", std::exchange(separator_, ",\n"), phase,
                                  track.group != 0 ? track.group : track.id, track.id, fields);
  }

  Output& output_;
  const char* separator_ = "\n";
};

void export_chrome(const ExportInput& input, Output& output) {
  output.next() += R"({"displayTimeUnit":"ns","traceEvents":[)";
  ChromeWriter writer(output);
  write_tracks(input.recording, input.diagnosis, writer);
  output.next() += "\n]}\n";
}

}  // namespace

const Exporter kChromeExporter{"chrome", export_chrome};

}  // namespace gpuwhy
