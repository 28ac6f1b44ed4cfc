// Most messages become one row each. The hard part is `Recording::traced`, since the analysis takes traced time with no
// operation for idle time. Work that was queued before a window opened runs untraced inside it. So unless the tracer
// saw an empty queue, an interval starts only at the first traced operation, and when it closes, its start moves up to
// the first operation of each stream that was busy before. The tracer's status messages drive a state machine that
// opens and closes the intervals, and time lost to a hole or an interruption is counted as a loss.
#include "record/ingest.hpp"

#include "base/text.hpp"
#include "model/call_kinds.hpp"
#include "model/labels.hpp"
#include "model/launcher.hpp"
#include "model/limits.hpp"
#include "record/wire_values.hpp"

namespace gpuwhy {
namespace {

/// Ranges that were opened and never closed would otherwise pile up for ever.
constexpr size_t kMostOpenRanges = 100'000;

/// Two steps of a large model.
constexpr size_t kMostRecent = 50'000;

/// Between windows, a shorter range explains nothing.
constexpr Nanos kShortestUntracedRange = 100 * kMillisecond;

/// Programs number their ranges, as in "step 12345", and a week of those names would fill the memory.
StringId range_name(Journal::Entry& entry, std::string_view name) {
  constexpr size_t kMostStrings = 200'000;
  if (entry.recording.strings.size() < kMostStrings) return entry.string(name);
  if (entry.recording.strings.size() >= 2 * kMostStrings) return entry.string("(too many names)");
  std::string general;
  for (const char letter : name) {
    const bool digit = letter >= '0' && letter <= '9';
    if (!digit || !general.ends_with('#')) general += digit ? '#' : letter;
  }
  return entry.string(general);
}

/// The monotonic clock counts from the machine's start.
template <class Message>
bool has_sound_times(const Message& message) {
  const auto is_uptime = [](Nanos time) { return time > -kTenYears && time < kTenYears; };
  if constexpr (requires { message.start; }) return is_uptime(message.start) && is_uptime(message.end);
  if constexpr (requires { message.time; }) return is_uptime(message.time);
  return true;
}

}  // namespace

template <class... Messages>
void Ingest::dispatch(Journal::Entry& entry, wire::Envelope envelope) {
  const auto handle = [&]<class Message>(const std::optional<Message>& message) {
    if (!message) return false;
    if (has_sound_times(*message)) {
      on(entry, *message, envelope.body);
    } else {
      on(entry, wire::Loss{1}, "dropped_records");
      allocations_lost_ = true;
    }
    return true;
  };
  (handle(envelope.open<Messages>()) || ...);
}

void Ingest::add(Journal::Entry& entry, wire::Envelope envelope, std::span<const StackId> sites) {
  sites_ = sites;
  traffic_.rows += tracing_ && closed_at_ == kForever ? 1 : 0;
  dispatch<wire::Operation, wire::Call, wire::Target, wire::Range, wire::Delay, wire::Allocation, wire::Migration,
           wire::Name, wire::CallName, wire::GraphTiming, wire::Device, wire::Context, wire::Stream, wire::Status,
           wire::Hole, wire::Loss, wire::Notice, wire::Fact, wire::Module, wire::Operator, wire::OperatorLaunch,
           wire::OperatorRun, wire::TensorMade, wire::TensorFreed, wire::TensorRole, wire::TensorSample,
           wire::MemoryFailure>(entry, envelope);
}

uint64_t Ingest::widen(uint32_t correlation) {
  if (correlation == 0) return 0;
  const auto step = static_cast<int32_t>(correlation - static_cast<uint32_t>(latest_correlation_));
  const int64_t nearest = static_cast<int64_t>(latest_correlation_) + step;
  const uint64_t wide = nearest > 0 ? static_cast<uint64_t>(nearest) : correlation;
  latest_correlation_ = std::max(latest_correlation_, wide);
  return wide;
}

DeviceId Ingest::device(uint32_t ordinal) const {
  const auto found = devices_.find(ordinal);
  return found != devices_.end() ? found->second : DeviceId::none;
}

void Ingest::on(Journal::Entry& entry, const wire::Name& message, std::string_view tail) {
  if (message.id != names_.size()) return;
  names_.push_back(entry.string(tail));
  runs_xla_ |= wire::may_be_xlas(tail);
  traffic_.names = names_.size();
}

void Ingest::on(Journal::Entry& entry, const wire::CallName& message, std::string_view tail) {
  const std::string_view name = plain_call_name(tail);
  call_names_[message.id] = {entry.string(name), classify_call(name)};
}

// Every reader holds all of these rows, so a week of windows must not repeat them.
void Ingest::on(Journal::Entry& entry, const wire::GraphTiming& message, std::string_view) {
  constexpr double kSameWithin = 0.02;
  const auto [last, first] = graph_timings_.try_emplace(message.graph, message);
  const double change = std::abs(static_cast<double>(message.gpu_ns) - static_cast<double>(last->second.gpu_ns));
  if (!first && change <= kSameWithin * static_cast<double>(message.gpu_ns)) return;
  last->second = message;
  entry.recording.graph_timings.push_back(
      {message.time, process_, message.graph, known(message.call_ns), known(message.gpu_ns)});
}

void Ingest::on(Journal::Entry& entry, const wire::Device& message, std::string_view tail) {
  DeviceDescription description{.name = printable(tail),
                                .uuid = uuid_text({reinterpret_cast<const char*>(&message.uuid), sizeof message.uuid})};
  if (std::min({message.pci_domain, message.pci_bus, message.pci_device}) >= 0) {
    description.pci_bus =
        pci_bus_name(static_cast<unsigned>(message.pci_domain), static_cast<unsigned>(message.pci_bus),
                     static_cast<unsigned>(message.pci_device));
  }
  // Memory moves on both edges of its clock.
  const double bandwidth = *known(message.memory_clock_khz) * 1000 * 2 * *known(message.memory_bus_bits) / 8;
  description.device = {.compute_capability = *known(message.major) + (*known(message.minor) / 10),
                        .multiprocessors = known(message.multiprocessors),
                        .threads_per_multiprocessor = known(message.threads_per_multiprocessor),
                        .blocks_per_multiprocessor = known(message.blocks_per_multiprocessor),
                        .registers_per_multiprocessor = known(message.registers_per_multiprocessor),
                        .shared_bytes_per_multiprocessor = known(message.shared_bytes_per_multiprocessor),
                        .copy_engines = known(message.copy_engines),
                        .memory_bytes = known(message.memory_bytes),
                        .memory_bytes_per_s = bandwidth > 0 ? Reading(bandwidth) : Reading()};
  devices_[message.ordinal] = entry.device(description);
  entry.recording.add_fact("cuda.device." + std::to_string(message.ordinal),
                           description.pci_bus.empty() ? description.uuid : description.pci_bus, process_);
}

void Ingest::on(Journal::Entry& entry, const wire::Context& message, std::string_view) {
  contexts_[message.context] = device(message.device);
  const StreamId stream = entry.intern.stream(process_, device(message.device), message.context, message.null_stream);
  entry.recording.streams.edit(stream).kind = StreamKind::legacy_default;
}

void Ingest::on(Journal::Entry& entry, const wire::Stream& message, std::string_view) {
  Stream& stream = entry.recording.streams.edit(
      entry.intern.stream(process_, contexts_[message.context], message.context, message.stream));
  if (stream.kind != StreamKind::legacy_default) stream.kind = static_cast<StreamKind>(message.kind);
}

void Ingest::on(Journal::Entry& entry, const wire::Operation& message, std::string_view) {
  if (!tracing_ || message.end < message.start || message.start >= closed_at_) return;
  // The GPU's clock is only estimated, so the very first work can seem to precede the trace.
  if (message.end < tracing_since_ && !queue_was_empty_) return;
  const auto kind = static_cast<OperationKind>(message.kind);
  const DeviceId on_device = device(message.device);
  contexts_[message.context] = on_device;  // From CUPTI 13.2, a green context has no record of its own.
  Operation operation{.start = message.start,
                      .end = message.end,
                      .correlation = widen(message.correlation),
                      .name = message.name < names_.size() ? names_[message.name] : StringId::none,
                      .stream = entry.intern.stream(process_, on_device, message.context, message.stream),
                      .process = process_,
                      .device = on_device,
                      .peer = device(message.peer),
                      .channel = message.channel + 1,
                      .kind = kind,
                      .direction = static_cast<Direction>(message.direction),
                      .source = static_cast<MemoryKind>(message.source),
                      .destination = static_cast<MemoryKind>(message.destination)};
  if (kind == OperationKind::copy || kind == OperationKind::memset)
    operation.bytes = static_cast<double>(message.bytes);
  if (kind == OperationKind::kernel) {
    operation.shape = entry.intern.shape({message.grid[0], message.grid[1], message.grid[2], message.block[0],
                                          message.block[1], message.block[2], message.registers,
                                          message.static_shared_bytes, message.dynamic_shared_bytes});
  }
  entry.recording.operations.push_back(operation);
  labeller_.add_operation(entry, operation);
  if (runs_xla_ && kind != OperationKind::copy) recent_.push_back(operation);
  if (recent_.size() > kMostRecent) recent_.pop_front();
  extend_trace(entry, when(operation));
  ++traffic_.operations;
  traffic_.graph_nodes += message.in_graph != 0 ? 1 : 0;
  StreamUse& use = streams_[operation.stream];
  use.first = std::min(use.first, operation.start);
  use.busy = std::min(use.busy + operation.duration(), kForever);
}

void Ingest::on(Journal::Entry& entry, const wire::Call& message, std::string_view) {
  const auto name = call_names_.find(message.name);
  if (name == call_names_.end() || message.end < message.start) return;
  entry.recording.calls.push_back({message.start, message.end, widen(message.correlation), name->second.text, process_,
                                   message.thread, message.result, name->second.kind, stack(message.site),
                                   message.graph});
  latest_time_ = message.start;
  ++traffic_.calls;
  if (threads_.insert(message.thread).second) new_threads_.push_back(message.thread);
}

void Ingest::on(Journal::Entry& entry, const wire::Module& message, std::string_view tail) {
  labeller_.add_module(entry, message, tail);
}

void Ingest::on(Journal::Entry& entry, const wire::Operator& message, std::string_view tail) {
  labeller_.add_operator(entry, message, tail, stack(message.site));
}

void Ingest::on(Journal::Entry&, const wire::OperatorLaunch& message, std::string_view) {
  labeller_.add_launch(message, widen(message.correlation));
}

void Ingest::on(Journal::Entry& entry, const wire::OperatorRun& message, std::string_view) {
  labeller_.end_run(entry, message);
}

// Handles are addresses, which the driver uses again, so there are never many more than live events.
uint32_t Ingest::event_number(uint64_t handle) {
  return handle != 0 ? events_.try_emplace(handle, events_.size() + 1).first->second : 0;
}

void Ingest::on(Journal::Entry& entry, const wire::Target& message, std::string_view) {
  const bool has_stream = message.stream != wire::kAbsent && message.context != wire::kAbsent;
  entry.recording.call_targets.push_back(
      {message.time, widen(message.correlation), process_,
       has_stream ? entry.intern.stream(process_, contexts_[message.context], message.context, message.stream)
                  : StreamId::none,
       event_number(message.event)});
}

void Ingest::on(Journal::Entry& entry, const wire::Allocation& message, std::string_view) {
  entry.recording.allocations.push_back(
      {message.time, message.address, message.bytes, widen(message.correlation), known(message.pool_bytes), process_,
       device(message.device), static_cast<MemoryKind>(message.memory), message.release != 0, stack(message.site)});
}

void Ingest::on(Journal::Entry& entry, const wire::TensorMade& message, std::string_view) {
  tensors_.add(entry.recording, message, device(message.device), stack(message.site),
               labeller_.path_of(message.module));
}

void Ingest::on(Journal::Entry&, const wire::TensorFreed& message, std::string_view) {
  tensors_.add(message, device(message.device));
}

void Ingest::on(Journal::Entry&, const wire::TensorRole& message, std::string_view) {
  tensors_.add(message, device(message.device), labeller_.path_of(message.module));
}

void Ingest::on(Journal::Entry& entry, const wire::TensorSample& message, std::string_view tail) {
  tensors_.add(entry.recording, message, device(message.device), tail);
}

void Ingest::on(Journal::Entry& entry, const wire::MemoryFailure& message, std::string_view tail) {
  tensors_.add(entry.recording, message, device(message.device), stack(message.site), tail);
}

void Ingest::on(Journal::Entry& entry, const wire::Migration& message, std::string_view) {
  if (!tracing_ || message.end < message.start || message.start >= closed_at_) return;
  entry.recording.migrations.push_back({.start = message.start,
                                        .end = message.end,
                                        .process = process_,
                                        .device = device(message.device),
                                        .kind = static_cast<MigrationKind>(message.kind),
                                        .bytes = static_cast<double>(message.bytes),
                                        .prefetch = message.prefetch != 0});
  ++traffic_.migrations;
}

void Ingest::on(Journal::Entry& entry, const wire::Delay& message, std::string_view) {
  if (message.end < message.start) return;
  entry.recording.delays.push_back(
      {message.start, message.end, process_, message.thread, static_cast<DelayKind>(message.kind)});
}

void Ingest::on(Journal::Entry& entry, const wire::Range& message, std::string_view tail) {
  const std::string_view domain = tail.substr(0, message.domain_size);
  Range range{message.time,         message.time, range_name(entry, tail.substr(domain.size())),
              entry.string(domain), process_,     message.thread,
              range_kind_in(domain)};
  std::vector<Range>& stack = pushed_[{message.thread, range.domain}];
  switch (message.event) {
    case wire::RangeEvent::push:
      if (stack.size() < kMostOpenRanges) stack.push_back(range);
      return;
    case wire::RangeEvent::start:
      if (started_.size() < kMostOpenRanges) started_[message.id] = range;
      return;
    case wire::RangeEvent::pop:
      if (stack.empty()) return;
      range = stack.back();
      stack.pop_back();
      break;
    case wire::RangeEvent::end:
      if (!started_.contains(message.id)) return;
      range = started_.extract(message.id).mapped();
      break;
    default: range.kind = RangeKind::mark;
  }
  range.end = std::max(range.start, message.time);
  if (range.start >= closed_at_ && range.kind != RangeKind::epoch && when(range).length() < kShortestUntracedRange)
    return;
  entry.recording.ranges.push_back(range);
}

void Ingest::extend_trace(Journal::Entry& entry, Interval seen) {
  if (traced_ == TracedId::none) traced_ = entry.recording.traced.add({seen.start, seen.end, process_});
  Traced& traced = entry.recording.traced.edit(traced_);
  if (queue_was_empty_) traced.start = std::min(traced.start, seen.start);
  traced.end = std::max(traced.end, seen.end);
}

// A stream may have been working off launches from before the window until its first traced operation, however early
// another stream's came.
void Ingest::leave_out_backlog(Journal::Entry& entry) {
  constexpr Nanos kMinorShare = 20;
  constexpr int kMostAbsences = 3;
  if (traced_ == TracedId::none) return;
  Traced& traced = entry.recording.traced.edit(traced_);
  for (const auto& [stream, use] : streams_) {
    if (use.was_busy && !queue_was_empty_) traced.start = std::clamp(use.first, traced.start, traced.end);
  }
  // A backlog can outlast a short window, so a stream that is absent is not forgotten at once.
  for (auto& [stream, use] : streams_) {
    const int absences = use.busy == 0 ? use.absences + 1 : 0;
    const bool busy = use.busy > 0 ? use.busy >= when(traced).length() / kMinorShare : absences < kMostAbsences;
    use = {.absences = absences, .was_busy = busy};
  }
  std::erase_if(streams_, [](const auto& stream) { return !stream.second.was_busy; });
}

void Ingest::lose_trace(Journal::Entry& entry, Nanos until) {
  until = std::min(until, closed_at_);
  if (tracing_) {
    leave_out_backlog(entry);
    const Nanos since = std::max(tracing_since_, entry.recording.traced[traced_].end);
    entry.recording.add_loss(LossKind::trace_lost_ns, static_cast<double>(std::max<Nanos>(until - since, 0)), process_,
                             until);
  }
  tracing_ = false;
}

void Ingest::end_interruption(Journal::Entry& entry, Nanos time) {
  if (const auto since = std::exchange(interrupted_at_, std::nullopt))
    entry.recording.add_loss(LossKind::trace_lost_ns, static_cast<double>(std::max<Nanos>(time - *since, 0)), process_,
                             *since);
}

void Ingest::on(Journal::Entry& entry, const wire::Status& message, std::string_view) {
  switch (message.state) {
    case wire::State::ready:
      entry.recording.processes.edit(process_).tracer_worked = true;
      end_interruption(entry, message.time);
      break;
    case wire::State::tracing:
      if (tracing_) leave_out_backlog(entry);
      tracing_ = true;
      closed_at_ = kForever;
      tracing_since_ = message.time;
      traced_ = TracedId::none;
      queue_was_empty_ = message.queue_was_empty != 0;
      if (queue_was_empty_) extend_trace(entry, {message.time, message.time});
      break;
    case wire::State::pausing: closed_at_ = message.time; break;
    case wire::State::paused:
      if (!tracing_) break;
      // A window with no operation may have been spent on a backlog.
      if (traced_ != TracedId::none || closed_at_ == kForever) extend_trace(entry, {tracing_since_, message.time});
      leave_out_backlog(entry);
      tracing_ = false;
      break;
    case wire::State::interrupted:
      lose_trace(entry, message.time);
      if (!interrupted_at_) interrupted_at_ = message.time;
      break;
    case wire::State::finished: finished_ = true; break;
    case wire::State::allocations_missed: allocations_lost_ = true; break;
  }
}

void Ingest::on(Journal::Entry& entry, const wire::Hole& message, std::string_view) {
  if (traced_ == TracedId::none || message.end < message.start) return;
  queue_was_empty_ = false;
  Traced& before = entry.recording.traced.edit(traced_);
  const Nanos resume = std::max(message.end, before.start);
  const Nanos end = std::max(before.end, resume);
  before.end = std::max(before.start, message.start);
  entry.recording.add_loss(LossKind::trace_lost_ns, static_cast<double>(std::max<Nanos>(resume - before.end, 0)),
                           process_, message.start);
  traced_ = entry.recording.traced.add({resume, end, process_});
}

void Ingest::on(Journal::Entry& entry, const wire::Loss& message, std::string_view tail) {
  if (closed_at_ != kForever && tail == "unfinished_operations") return;  // They ran after the window.
  entry.recording.add_loss(tail, known(message.count), process_, latest_time_);
}

void Ingest::on(Journal::Entry& entry, const wire::Notice& message, std::string_view tail) {
  entry.recording.add_notice(tail, process_, message.time);
}

void Ingest::on(Journal::Entry& entry, const wire::Fact& message, std::string_view tail) {
  const size_t equals = std::min(tail.find('='), tail.size());
  entry.recording.add_fact(tail.substr(0, equals), tail.substr(std::min(equals + 1, tail.size())), process_,
                           message.time);
  if (const int32_t rank = launch_of(entry.recording, process_).rank; rank >= 0)
    entry.recording.processes.edit(process_).rank = rank;
}

void Ingest::close(Journal::Entry& entry, Nanos now) {
  if (!finished_) lose_trace(entry, now);
  end_interruption(entry, now);
  tensors_.close(entry.recording);
  // An empty interval marks how long the process was watched after its last window.
  if (closed_at_ != kForever) entry.recording.traced.add({now, now, process_});
  Process& process = entry.recording.processes.edit(process_);
  process.allocations_complete = process.tracer_worked && !late_ && finished_ && !allocations_lost_;

  // A range that is still open lasts to the end.
  for (const auto& [key, stack] : pushed_) {
    for (const Range& range : stack) entry.recording.ranges.emplace_back(range).end = std::max(now, range.start);
  }
  for (const auto& [id, range] : started_) entry.recording.ranges.emplace_back(range).end = std::max(now, range.start);
}

}  // namespace gpuwhy
