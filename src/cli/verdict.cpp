#include "cli/verdict.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <future>

#include "analyze/job/summary.hpp"
#include "analyze/name_search.hpp"
#include "base/error.hpp"
#include "base/os.hpp"
#include "format/reader.hpp"
#include "model/stretches.hpp"
#include "present/html/thin.hpp"

namespace gpuwhy::cli {
namespace {

/// Work starts within this time of its launch.
constexpr Nanos kLeadIn = 10 * kSecond;

/// A page has room for the events of about this many stretches, which is nearly two million operations; or else for
/// those of the segments around this many places.
constexpr size_t kMostStretchesShown = 56;
constexpr size_t kMostExcerpts = 8;

/// Of a recording that the page has only excerpts of, it has about this many of the GPUs' samples.
constexpr Nanos kSamplesShown = 8192;

/// Pages of a mapped file count as the process's memory until it lets go of them.
void let_go(std::string_view bytes) {
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<char*>(bytes.data() - into_page), bytes.size() + into_page, MADV_DONTNEED);
}

/// Each stretch needs what the one before has just freed, and having the kernel clear it again takes a fifth of the
/// time.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

/// Any file. A recording or a log that is too long to hold is read only as far as need be.
class File {
 public:
  File(const std::string& path, const Part& part, const Loader& loader) : part_(part) {
    try {
      std::error_code ignored;
      if (std::filesystem::is_regular_file(path, ignored) && format::is_recording(file_.emplace(path).bytes()))
        reader_ = std::make_unique<format::Reader>(file_->bytes(), let_go);
    } catch (const Error& error) {
      throw Error("cannot read " + path + ": " + error.what());
    }
    if (!is_long()) {
      reader_.reset();
      file_.reset();
      Opened opened = loader.open(path);
      auto* const log = std::get_if<std::unique_ptr<EventSource>>(&opened);
      if (log == nullptr || (*log)->divisions().empty()) {
        whole_ = whole(std::move(opened));
        return;
      }
      reader_ = std::move(*log);
    }
    aim_at(part);
  }

  bool is_long() const { return reader_ && !reader_->divisions().empty(); }
  bool can_stream() const { return is_long() && !part_.range; }
  bool needs_excerpts() const { return file_ && can_stream() && stretches_.size() > kMostStretchesShown; }

  Recording load() {
    if (!is_long()) {
      select_by_name(whole_, part_);
      return std::move(whole_);
    }
    const IntervalSet named = part_.range ? find_named() : IntervalSet();
    const Interval window{time_.start - kLeadIn, time_.end};
    // A log is asked for at once, so that it can refuse what would not fit.
    Recording recording = !file_ ? std::move(read_stretch(*reader_, window))
                                 : read_stretches(*reader_, part_.range ? around(named) : IntervalSet({window}));
    narrow(recording, named);
    return recording;
  }

  /// Shows `visit` each stretch.
  Diagnosed diagnose(const AnalyzerOptions& options, const std::function<void(const Recording&)>& visit = {}) {
    keep_freed_memory();
    Recording& recording = reader_->recording();
    Analyzer analyzer({time_.start, time_.end - 1}, options);
    std::optional<ClockAnchor> dated;
    const auto read = [&](Interval stretch) {
      if (stretch.start >= stretches_.front().start) {
        read_stretch(*reader_, stretch);
      } else {
        clear_events(recording);
        reader_->add_allocations(stretch);  // They decide what is held later.
      }
      narrow(recording);
    };
    // Another thread reads each stretch while the one before it is analysed.
    const std::vector<Interval> stretches = stretches_in(*reader_, {-kForever, time_.end});
    const auto each_stretch = [&](const std::function<void(const Recording&)>& take) {
      read(stretches.front());
      Recording current = header_of(recording);
      for (size_t i = 1; i <= stretches.size(); ++i) {
        swap_events(recording, current);
        std::future<void> next = i < stretches.size() ? std::async(read, stretches[i]) : std::future<void>();
        take(current);
        if (next.valid()) next.get();
      }
    };
    // A log has only samples, which tell no phases.
    if (file_) each_stretch([&](const Recording& stretch) { analyzer.survey(stretch); });
    if (!file_) analyzer.survey(header_of(recording));
    each_stretch([&](const Recording& stretch) {
      analyzer.add(stretch);
      if (visit) visit(stretch);
      for (const ClockAnchor& anchor : stretch.anchors) {
        if (!dated && anchor.wall_clock != 0) dated = anchor;
      }
    });
    Diagnosed result{header_of(recording), analyzer.finish(recording)};
    // With no events, these give it its extent.
    const Nanos origin = reader_->origin();
    result.recording.anchors = {{origin, dated ? dated->wall_clock - dated->time + origin : 0}, {time_.end - 1, 0}};
    return result;
  }

  /// The first pass finds what is worth showing, and the second keeps the timeline and the events there.
  Diagnosed diagnose_with_excerpts() {
    std::vector<Sample> samples;
    const Nanos spacing = time_.length() / kSamplesShown * std::ssize(reader_->recording().devices.rows());
    std::map<DeviceId, Nanos> due;
    std::map<std::tuple<Nanos, ProcessId, DeviceId, StringId>, TensorSample> highest;
    const auto thin_samples = [&](const Recording& stretch) {
      for (const TensorSample& sample : stretch.tensor_samples) {
        const std::tuple key(sample.time / std::max<Nanos>(spacing, 1), sample.process, sample.device,
                             sample.framework);
        TensorSample& kept = highest.try_emplace(key, sample).first->second;
        if (!(*sample.most_bytes < *kept.most_bytes)) kept = sample;
      }
      for (const Sample& sample : stretch.samples) {
        if (Nanos& next = due[sample.device]; sample.time >= next) next = samples.emplace_back(sample).time + spacing;
      }
    };
    std::vector<Interval> places;
    for (const Nanos time : html::telling_times(diagnose({.timeline = {}}, thin_samples).diagnosis, time_)) {
      if (places.size() < kMostExcerpts) places.push_back({time, time + 1});
    }
    Diagnosed whole = diagnose({.timeline = IntervalSet(std::move(places))});
    const std::vector<ClockAnchor> anchors = whole.recording.anchors;
    for (const Interval time : whole.diagnosis.with_timeline) {
      for (const Interval stretch : stretches_in(*reader_, time)) {
        narrow(read_stretch(*reader_, stretch));
        append_events(whole.recording, reader_->recording(), time);
      }
    }
    whole.recording.anchors = anchors;
    whole.recording.samples = std::move(samples);
    whole.recording.tensor_samples = values_of(highest);
    whole.recording.allocations.clear();
    for (const DeviceReport& report : whole.diagnosis.devices)
      std::ranges::copy_if(
          report.events, std::back_inserter(whole.recording.device_events),
          [&](const DeviceEvent& event) { return !whole.diagnosis.with_timeline.contains(event.time); });
    whole.recording.sort();
    return whole;
  }

 private:
  void aim_at(const Part& part) {
    part_ = part;
    time_ = time_window(reader_->extent(), reader_->origin(), part);
    ++time_.end;
    stretches_ = stretches_in(*reader_, {time_.start - kLeadIn, time_.end});
  }

  /// The time on the host that the part's name stands for. It holds one stretch at a time.
  IntervalSet find_named() {
    NameSearch search(*part_.range);
    for (const Interval stretch : stretches_in(*reader_, {-kForever, time_.end}))
      search.add(read_stretch(*reader_, stretch));
    return search.host_time([&] {
      const Part part = part_;
      aim_at({});
      Recording& recording = reader_->recording();
      Survey survey(recording);
      for (const Interval stretch : stretches_) {
        narrow(read_stretch(*reader_, stretch));
        survey.add(recording);
      }
      aim_at(part);
      return std::make_shared<const Outlines>(survey, recording, reader_->extent());
    });
  }

  /// Where the events lie that the part needs of `named`. Its first moment stands in where it has none of that.
  IntervalSet around(const IntervalSet& named) const {
    IntervalSet needed;
    for (const Interval time : named) {
      if (time_.overlap(time) > 0) needed.append({time.start - kLeadIn, std::min(time.end + kLeadIn, time_.end)});
    }
    return needed.empty() ? IntervalSet({{time_.start, time_.start + 1}}) : needed;
  }

  /// Drops what lies outside the part.
  void narrow(Recording& recording, const IntervalSet& named = {}) const {
    const Nanos origin = reader_->origin();
    if (time_.start <= origin && time_.end > reader_->extent().end && !part_.range) return;
    if (recording.anchors.empty() || recording.anchors.front().time > origin)
      recording.anchors.insert(recording.anchors.begin(), {origin, 0});
    recording.selection = {{time_.start, time_.end - 1}};
    select(recording, {.from = time_.start - origin, .range = part_.range}, named);
  }

  Part part_;
  std::optional<MappedFile> file_;
  std::unique_ptr<EventSource> reader_;
  Recording whole_;  ///< Of a file that is not long.
  Interval time_;
  std::vector<Interval> stretches_;  ///< That the part needs.
};

Diagnosed diagnose_loaded(Recording recording, const AnalyzerOptions& options) {
  Diagnosis diagnosis = diagnose(recording, options);
  return {std::move(recording), std::move(diagnosis)};
}

}  // namespace

Recording load_part(const std::string& path, const Part& part, const Loader& loader) {
  return File(path, part, loader).load();
}

Diagnosed diagnose_file(const std::string& path, const Part& part, const Loader& loader, size_t most_collectives) {
  File file(path, part, loader);
  const AnalyzerOptions options{.timeline = {}, .most_collectives = most_collectives};
  Diagnosed result = file.can_stream() ? file.diagnose(options) : diagnose_loaded(file.load(), options);
  result.diagnosis.summary->path = path;
  return result;
}

DiagnosedInDetail diagnose_for_timeline(const std::string& path, const Part& part, const Loader& loader) {
  File file(path, part, loader);
  if (file.needs_excerpts()) return {file.diagnose_with_excerpts(), true};
  return {diagnose_loaded(file.load(), {})};
}

}  // namespace gpuwhy::cli
