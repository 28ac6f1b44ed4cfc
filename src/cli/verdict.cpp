#include "cli/verdict.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "analyze/excerpts.hpp"
#include "analyze/job/job.hpp"
#include "analyze/stretches.hpp"
#include "base/error.hpp"
#include "base/os.hpp"
#include "format/reader.hpp"
#include "model/clocks.hpp"
#include "model/plausible.hpp"

namespace gpuwhy::cli {
namespace {

/// Work starts within this time of its launch, and a range that matters to a part within this time of it.
constexpr Nanos kLeadIn = 10 * kSecond;

/// A page has room for the events of about this many stretches: nearly two million operations.
constexpr size_t kMostStretchesShown = 8;

/// Pages of a mapped file count as the process's memory until it lets go of them.
void let_go(std::string_view bytes) {
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<char*>(bytes.data() - into_page), bytes.size() + into_page, MADV_DONTNEED);
}

/// Each stretch needs what the one before has just freed, and having the kernel clear it again takes a fifth of the
/// time.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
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
    time_ = time_window(reader_->extent(), reader_->origin(), part);
    ++time_.end;
    std::ranges::copy_if(reader_->divisions(), std::back_inserter(divisions_),
                         [&](Nanos time) { return time > time_.start && time < time_.end; });
  }

  bool is_long() const { return reader_ && !reader_->divisions().empty(); }
  bool needs_stretches() const { return !divisions_.empty() && !part_.range; }
  bool needs_excerpts() const { return file_ && needs_stretches() && divisions_.size() >= kMostStretchesShown; }

  Recording load() {
    if (!is_long()) {
      select(whole_, part_);
      return std::move(whole_);
    }
    const Nanos start = part_.range ? -kForever : time_.start - kLeadIn;
    Recording& recording = begin_at(start);
    reader_->add_events({start, time_.end});
    align_clocks(recording);
    forget_impossible(recording);
    if (is_partial() || part_.range)
      select(recording,
             {.from = time_.start - reader_->origin(), .to = time_.end - reader_->origin(), .range = part_.range});
    return std::move(recording);
  }

  Diagnosed diagnose(size_t most_collectives) {
    keep_freed_memory();
    Recording& recording = begin_at(time_.start);
    StretchedDiagnosis stretches(most_collectives);
    divisions_.push_back(time_.end);
    Nanos start = time_.start;
    for (const Nanos end : divisions_) {
      reader_->add_events({start, end});
      forget_impossible(recording);
      stretches.add(recording, {std::exchange(start, end), end}, end == time_.end);
    }
    Diagnosis diagnosis = stretches.finish(recording);
    if (recording.anchors.empty()) recording.anchors.push_back({reader_->origin(), 0});
    recording.anchors.push_back({time_.end - 1, 0});
    recording.selection.assign(is_partial() ? 1 : 0, time_);
    auto summary = std::make_shared<job::Summary>(stretches.summarizer().finish(recording, diagnosis));
    job::add_findings(recording, *summary, diagnosis);
    return {std::move(recording), std::move(diagnosis), std::move(summary)};
  }

  Diagnosed diagnose_with_excerpts() {
    Diagnosed whole = diagnose(job::kUsualCollectives);
    std::vector<Interval> chosen;
    for (const Nanos time : telling_times(whole.diagnosis, time_)) {
      const auto end = std::ranges::lower_bound(divisions_.begin(), divisions_.end() - 1, time);
      const Interval stretch{end != divisions_.begin() ? *(end - 1) : time_.start, *end};
      if (chosen.size() < kMostStretchesShown && std::ranges::count(chosen, stretch) == 0) chosen.push_back(stretch);
    }
    format::Reader reader(file_->bytes(), let_go);
    Excerpts excerpts(whole.recording, whole.diagnosis);
    for (const Interval time : IntervalSet(std::move(chosen))) {
      reader.add_events(time);
      excerpts.add(reader.recording(), time, time.start == time_.start, time.end == time_.end);
    }
    return whole;
  }

 private:
  bool is_partial() const { return time_.start > reader_->origin() || time_.end <= reader_->extent().end; }

  /// Gives the recording its origin, and the memory that was held at `time`.
  Recording& begin_at(Nanos time) {
    Recording& recording = reader_->recording();
    if (time > reader_->origin()) recording.anchors.push_back({reader_->origin(), 0});
    Nanos start = -kForever;
    for (const Nanos division : reader_->divisions()) {
      if (division >= time) break;
      reader_->add_allocations({std::exchange(start, division), division});
      StretchedDiagnosis::keep_live_allocations(recording);
    }
    reader_->add_allocations({start, time});
    return recording;
  }

  Part part_;
  std::optional<MappedFile> file_;
  std::unique_ptr<EventSource> reader_;
  Recording whole_;  ///< Of a file that is not long.
  Interval time_;
  std::vector<Nanos> divisions_;  ///< Within `time_`.
};

Diagnosed diagnose_any(const std::string& path, const Part& part, const Loader& loader, size_t most_collectives) {
  File file(path, part, loader);
  if (file.needs_stretches()) return file.diagnose(most_collectives);
  Diagnosed result{file.load()};
  result.diagnosis = diagnose(result.recording);
  return result;
}

}  // namespace

Recording load_part(const std::string& path, const Part& part, const Loader& loader) {
  return File(path, part, loader).load();
}

Diagnosed diagnose_file(const std::string& path, const Part& part, const Loader& loader) {
  return diagnose_any(path, part, loader, job::kUsualCollectives);
}

Diagnosed summarize_file(const std::string& path, const Part& part, const Loader& loader, size_t most_collectives) {
  Diagnosed file = diagnose_any(path, part, loader, most_collectives);
  if (!file.summary)
    file.summary = std::make_shared<job::Summary>(job::summarize(file.recording, file.diagnosis, most_collectives));
  file.summary->path = path;
  return file;
}

DiagnosedInDetail diagnose_for_timeline(const std::string& path, const Part& part, const Loader& loader) {
  File file(path, part, loader);
  if (file.needs_excerpts()) return {file.diagnose_with_excerpts(), true};
  DiagnosedInDetail result{{file.load()}};
  result.whole.diagnosis = diagnose(result.whole.recording);
  return result;
}

}  // namespace gpuwhy::cli
