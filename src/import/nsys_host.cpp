// Nsight Systems has three views of a thread: NVTX ranges, timed calls of the C library, and CPU samples. Each becomes
// a `HostSpan`, and the nested spans are then resampled evenly, to give the host samples that the analysis expects.
#include "base/text.hpp"
#include "import/nsys_export.hpp"
#include "import/torch_names.hpp"
#include "model/labels.hpp"

namespace gpuwhy::nsys {
namespace {

// From ENUM_NSYS_EVENT_TYPE.
constexpr int64_t kMark = 34;
constexpr int64_t kPushPopRange = 59;
constexpr int64_t kStartEndRange = 60;
constexpr int64_t kDomainCreate = 75;

/// Unknown for a function of the C library that says nothing of what the thread waits for.
ThreadState state_in(std::string_view function) {
  if (contains(function, "sleep")) return ThreadState::sleeping;
  if (starts_with_any(function, {"pthread_cond_", "pthread_mutex_", "pthread_rwlock_", "sem_", "futex"}) &&
      contains_any(function, {"wait", "lock", "futex"}))
    return ThreadState::lock;
  if (starts_with_any(function, {"accept"})) return ThreadState::requests;
  if (starts_with_any(function, {"recv", "send", "connect"})) return ThreadState::network;
  if (starts_with_any(function, {"fread", "fgets", "pread"})) return ThreadState::file_read;
  if (starts_with_any(function, {"fwrite", "fflush", "fsync", "fdatasync", "pwrite"})) return ThreadState::file_write;
  if (function.starts_with("wait")) return ThreadState::child;
  // What `read` and `write` work on is not recorded.
  const bool waits = starts_with_any(
      function, {"poll", "ppoll", "epoll_", "select", "pselect", "read", "write", "pthread_join", "pthread_barrier"});
  return waits ? ThreadState::other_wait : ThreadState::unknown;
}

class HostReader {
 public:
  explicit HostReader(Export& from) : from_(from), recording_(from.recording) {}

  void read_ranges();
  void read_waits();
  bool read_cpu_samples();
  void sample() { spans_.sample(recording_, from_.interner); }

 private:
  void add_span(HostSpan span, Interval time, int64_t thread);
  std::unordered_map<int64_t, StackId> read_stacks(std::string_view table);

  Export& from_;
  Recording& recording_;
  HostSpans spans_;
};

void HostReader::add_span(HostSpan span, Interval time, int64_t thread) {
  if (!from_.calling_threads.contains(thread)) return;
  span.start = time.start;
  span.end = time.end;
  spans_.of(from_.process(thread), thread_of(thread)).push_back(span);
}

void HostReader::read_ranges() {
  const Nanos last = recording_.extent().end;
  std::map<std::pair<ProcessId, int64_t>, StringId> domains;
  std::vector<int64_t> domain_of_range;
  bool pytorch = false;
  auto rows =
      from_.database.select("NVTX_EVENTS", {"start", "end", "eventType", "text", "textId", "globalTid", "domainId"});
  while (rows.next()) {
    const int64_t type = rows.integer(2);
    if (type != kMark && type != kPushPopRange && type != kStartEndRange && type != kDomainCreate) continue;
    const std::string_view text = rows.is_null(3) ? from_.string(rows, 4) : rows.text(3);
    const std::string_view name = torch::without_nvtx_suffix(text);
    Range range{.start = rows.integer(0),
                .name = recording_.strings.intern(name),
                .process = from_.process(rows.integer(5)),
                .thread = thread_of(rows.integer(5))};
    if (type == kDomainCreate) {
      domains[{range.process, rows.integer(6)}] = range.name;
      continue;
    }
    // A range with no end was open when the recording stopped.
    range.end = type == kMark ? range.start : rows.is_null(1) ? std::max(last, range.start) : rows.integer(1);
    if (!is_sound(when(range))) continue;
    const bool is_operator = name.size() < text.size();
    pytorch |= is_operator;
    range.kind = type == kMark
                     ? RangeKind::mark
                     : torch::range_kind(name, is_operator ? RangeKind::framework_operator : RangeKind::range);
    recording_.ranges.push_back(range);
    domain_of_range.push_back(rows.integer(6));
    if (type == kPushPopRange) {
      add_span(torch::range_span(name, range.kind, Language::native, recording_, from_.interner), when(range),
               rows.integer(5));
    }
  }
  for (size_t i = 0; i < recording_.ranges.size(); ++i) {
    Range& range = recording_.ranges[i];
    range.domain = domains[{range.process, domain_of_range[i]}];
    const RangeKind kind = range_kind_in(recording_.text(range.domain));
    if (range.kind != RangeKind::mark && kind != RangeKind::range) range.kind = kind;
  }
  if (pytorch) recording_.add_fact(FactKey::framework, "pytorch");
}

std::unordered_map<int64_t, StackId> HostReader::read_stacks(std::string_view table) {
  std::unordered_map<int64_t, StackId> stacks;
  if (!from_.database.has_column(table, "stackDepth")) return stacks;
  // Backwards through the primary key, so that callers come first.
  auto rows = from_.database.query("SELECT id, symbol, module, unresolved FROM " + std::string(table) +
                                   " ORDER BY id DESC, stackDepth DESC");
  while (rows.next()) {
    const std::string_view symbol = from_.string(rows, 1);
    if (rows.integer(3) != 0 || symbol.starts_with('[')) continue;
    const std::string_view module = from_.string(rows, 2);
    // There are no source files to go by, so the user's code is the executable's, less CUDA's and Python's part.
    const bool user = module.starts_with('/') && !contains(module, ".so") && !contains(base_name(module), "python") &&
                      !starts_with_any(symbol, {"cuda", "_", "libcudart", "std::"});
    const FrameId frame = from_.interner.frame({.function = recording_.strings.intern(bare_function_name(symbol)),
                                                .module = recording_.strings.intern(module),
                                                .user = user});
    StackId& stack = stacks[rows.integer(0)];
    stack = from_.interner.stack(frame, stack);
  }
  return stacks;
}

void HostReader::read_waits() {
  auto stacks = read_stacks("OSRT_CALLCHAINS");
  auto rows = from_.database.select("OSRT_API", {"start", "end", "globalTid", "nameId", "callchainId"});
  while (rows.next()) {
    const Interval time{rows.integer(0), rows.integer(1)};
    const ThreadState state = state_in(from_.string(rows, 3));
    if (state != ThreadState::unknown && is_sound(time))
      add_span({.stack = stacks[rows.integer(4)], .state = state}, time, rows.integer(2));
  }
}

/// A sample is taken after so many cycles, and so stands for the usual time between two before it.
bool HostReader::read_cpu_samples() {
  auto stacks = read_stacks("SAMPLING_CALLCHAINS");
  std::map<int64_t, std::vector<std::pair<Nanos, StackId>>> threads;
  for (auto rows = from_.database.select("COMPOSITE_EVENTS", {"start", "id", "globalTid", "cpuCycles"}); rows.next();) {
    // A row with no cycles is a backtrace at a context switch.
    const bool running = rows.is_null(3) || rows.integer(3) != 0;
    if (running && from_.calling_threads.contains(rows.integer(2)) && is_sound({rows.integer(0), rows.integer(0)}))
      threads[rows.integer(2)].emplace_back(rows.integer(0), stacks[rows.integer(1)]);
  }
  for (auto& [thread, samples] : threads) {
    if (samples.size() < 2) continue;
    std::ranges::sort(samples);
    std::vector<Nanos> distances;
    for (size_t i = 1; i < samples.size(); ++i) distances.push_back(samples[i].first - samples[i - 1].first);
    const auto middle = distances.begin() + static_cast<ptrdiff_t>(distances.size() / 2);
    std::ranges::nth_element(distances, middle);
    for (size_t i = 1; i < samples.size(); ++i) {
      const auto [time, stack] = samples[i];
      const Nanos since = time - samples[i - 1].first;
      add_span({.stack = stack, .state = ThreadState::running}, {time - (since <= 2 * *middle ? since : *middle), time},
               thread);
    }
  }
  return !threads.empty();
}

}  // namespace

bool read_host(Export& from) {
  HostReader reader(from);
  reader.read_ranges();
  reader.read_waits();
  const bool sampled = reader.read_cpu_samples();
  reader.sample();
  return sampled;
}

}  // namespace gpuwhy::nsys
