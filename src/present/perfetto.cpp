// Perfetto's protobuf trace.
#include <protozero/pbf_writer.hpp>

#include <unordered_map>

#include "present/export.hpp"
#include "present/tracks.hpp"

namespace gpuwhy {
namespace {

using Message = protozero::pbf_writer;

// Field numbers and values from perfetto_trace.proto.
constexpr uint32_t kPacket = 1;
namespace packet {
constexpr uint32_t kTimestamp = 8, kSequenceId = 10, kTrackEvent = 11, kInternedData = 12, kSequenceFlags = 13,
                   kTrackDescriptor = 60;
constexpr uint32_t kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace descriptor {
constexpr uint32_t kUuid = 1, kName = 2, kParentUuid = 5, kCounter = 8, kChildOrdering = 11, kSiblingOrderRank = 12;
constexpr int32_t kExplicitOrder = 3;
}  // namespace descriptor
namespace event {
constexpr uint32_t kCategoryIds = 3, kAnnotations = 4, kType = 9, kNameId = 10, kTrackUuid = 11, kCounterValue = 44,
                   kFlowIds = 47, kTerminatingFlowIds = 48;
constexpr int32_t kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4;
}  // namespace event
namespace annotation {
constexpr uint32_t kNameId = 1, kInteger = 4, kStringId = 17;
}
namespace interned {
constexpr uint32_t kCategories = 1, kEventNames = 2, kAnnotationNames = 3, kAnnotationStrings = 29;
constexpr uint32_t kId = 1, kText = 2;
}  // namespace interned

class PerfettoWriter : public TrackWriter {
 public:
  explicit PerfettoWriter(Output& output) : output_(output) {
    add_packet([](Message& packet) { packet.add_uint32(packet::kSequenceFlags, packet::kStateCleared); });
  }

  void declare(const Track& track) override {
    add_packet([&](Message& packet) {
      Message message(packet, packet::kTrackDescriptor);
      message.add_uint64(descriptor::kUuid, track.id);
      message.add_string(descriptor::kName, track.name);
      if (track.group == 0) {
        message.add_enum(descriptor::kChildOrdering, descriptor::kExplicitOrder);
      } else {
        message.add_uint64(descriptor::kParentUuid, track.group);
        message.add_int32(descriptor::kSiblingOrderRank, static_cast<int32_t>(track.id));
      }
      if (track.counter) message.add_message(descriptor::kCounter, std::string());
    });
  }

  void slice(const Track& track, Interval time, const Slice& slice) override {
    const bool instant = time.length() == 0;
    add_event(track, time.start, instant ? event::kInstant : event::kBegin, [&](Message& message) {
      message.add_uint64(event::kCategoryIds, intern(interned::kCategories, slice.category));
      message.add_uint64(event::kNameId, intern(interned::kEventNames, slice.name));
      if (slice.launches != 0) message.add_fixed64(event::kFlowIds, slice.launches);
      if (slice.launched_by != 0) message.add_fixed64(event::kTerminatingFlowIds, slice.launched_by);
      for (const Argument& argument : slice.arguments) add_argument(message, argument);
    });
    if (!instant) add_event(track, time.end, event::kEnd, [](Message&) {});
  }

  void value(const Track& track, Nanos time, double value) override {
    add_event(track, time, event::kCounter, [&](Message& message) { message.add_double(event::kCounterValue, value); });
  }

 private:
  template <class Fill>
  void add_packet(Fill fill) {
    Message trace(output_.next());
    Message packet(trace, kPacket);
    packet.add_uint32(packet::kSequenceId, 1);
    fill(packet);
  }

  template <class Fill>
  void add_event(const Track& track, Nanos time, int32_t type, Fill fill) {
    add_packet([&](Message& packet) {
      packet.add_uint64(packet::kTimestamp, static_cast<uint64_t>(time));
      packet.add_uint32(packet::kSequenceFlags, packet::kNeedsState);
      {
        Message message(packet, packet::kTrackEvent);
        message.add_enum(event::kType, type);
        message.add_uint64(event::kTrackUuid, track.id);
        fill(message);
      }
      if (!newly_interned_.empty()) packet.add_message(packet::kInternedData, newly_interned_);
      newly_interned_.clear();
    });
  }

  void add_argument(Message& event, const Argument& argument) {
    Message message(event, event::kAnnotations);
    message.add_uint64(annotation::kNameId, intern(interned::kAnnotationNames, argument.name));
    if (const auto* const text = std::get_if<std::string>(&argument.value)) {
      message.add_uint64(annotation::kStringId, intern(interned::kAnnotationStrings, *text));
    } else {
      message.add_int64(annotation::kInteger, std::get<int64_t>(argument.value));
    }
  }

  /// A text is written once, with the first event that uses it.
  uint64_t intern(uint32_t table, std::string_view text) {
    auto& ids = ids_[table];
    const auto [entry, added] = ids.try_emplace(std::string(text), ids.size() + 1);
    if (added) {
      Message data(newly_interned_);
      Message message(data, table);
      message.add_uint64(interned::kId, entry->second);
      message.add_string(interned::kText, entry->first);
    }
    return entry->second;
  }

  Output& output_;
  std::map<uint32_t, std::unordered_map<std::string, uint64_t>> ids_;
  std::string newly_interned_;
};

void export_perfetto(const ExportInput& input, Output& output) {
  PerfettoWriter writer(output);
  write_tracks(input.recording, input.diagnosis, writer);
}

}  // namespace

const Exporter kPerfettoExporter{
    "perfetto", export_perfetto,
    "a Perfetto trace is not for a terminal: name a file with -o, such as -o trace.pftrace"};

}  // namespace gpuwhy
