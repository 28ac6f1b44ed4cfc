// One thread polls the listening socket and every connection. A connection's first message tells a tracer from `gpuwhy
// capture`. After each poll, every tracer's schedule is asked whether it should trace, a capture overriding that, and a
// tracer is sent a new configuration only when the answer changes.
#include "record/tracer_server.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.hpp"

namespace gpuwhy {
namespace {

/// Longer than a tracer waits for queued work when it detaches.
constexpr Nanos kDetachTimeout = 3 * kSecond;

/// Longer than a tracer takes between two flushes.
constexpr Nanos kCaptureDelivery = 1200 * kMillisecond;

/// A process that is killed closes its socket some time before it is seen to end.
constexpr Nanos kLongestDeath = 2 * kSecond;

constexpr size_t kReadSize = 256U << 10U;

uint8_t lowest_compute_capability(const Recording& recording) {
  std::optional<double> lowest;
  for (const Device& device : recording.devices.rows()) {
    const double capability = device.compute_capability.value_or(0);
    lowest = std::min(capability, lowest.value_or(capability));
  }
  return static_cast<uint8_t>(std::lround(std::clamp(lowest.value_or(0) * 10, 0.0, 255.0)));
}

}  // namespace

TracerServer::TracerServer(HostSinks sinks, ProcessTree& tree, HostWatcher& host, wire::Configure configuration,
                           const std::optional<TraceSchedule>& schedule)
    : sinks_(sinks),
      tree_(tree),
      host_(host),
      configuration_(configuration),
      schedule_(schedule),
      listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path().copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    throw system_error("cannot listen on " + socket_path());
  }
}

bool TracerServer::serve(Nanos timeout, int also_fd) {
  std::vector<pollfd> waiting{{also_fd, POLLIN}, {listener_.get(), POLLIN}};
  for (const Connection& connection : connections_) waiting.push_back({connection.fd.get(), POLLIN});
  poll(waiting.data(), waiting.size(),
       static_cast<int>((std::max<Nanos>(timeout, 0) + kMillisecond - 1) / kMillisecond));

  size_t slot = 2;
  connections_.remove_if([&](Connection& connection) {
    const bool delivered = connection.capture_ends != 0 && monotonic_ns() >= connection.capture_ends + kCaptureDelivery;
    if ((waiting[slot++].revents == 0 || receive(connection)) && !delivered) return false;
    close(connection);
    return true;
  });
  if (waiting[1].revents != 0) accept_waiting();
  update_tracing();
  return waiting[0].revents != 0;
}

void TracerServer::update_tracing() {
  if (configuration_.detach != 0) return;
  const Nanos now = monotonic_ns();
  const bool captured =
      std::ranges::any_of(connections_, [&](const Connection& other) { return now < other.capture_ends; });
  for (Connection& connection : connections_) {
    if (!connection.ingest) continue;
    bool wanted = configuration_.trace != 0;
    if (connection.schedule && captured) connection.schedule->exempt(connection.ingest->traffic());
    if (connection.schedule && wanted)
      wanted = connection.schedule->wants_trace(wall_clock_ns(), connection.ingest->traffic());
    wanted |= captured;
    if (std::exchange(connection.tracing, wanted) == wanted) continue;
    host_.set_traced(connection.process, connection.tracing);
    command(connection);
  }
}

bool TracerServer::begin_capture(Connection& connection, const wire::Capture& request) {
  if (request.version != wire::kVersion || request.duration <= 0 || request.duration >= kForever) return false;
  const Nanos now = monotonic_ns();
  connection.capture_ends = now + request.duration;
  host_.begin_sampling();
  std::string bytes;
  wire::append(bytes, wire::Capturing{now - sinks_.journal.origin()}, sinks_.journal.file().path());
  return send(connection.fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
}

void TracerServer::accept_waiting() {
  while (Fd fd{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
      connections_.push_back({std::move(fd), peer.pid});
  }
}

bool TracerServer::receive(Connection& connection) {
  std::string& inbox = connection.inbox;
  const size_t held = inbox.size();
  inbox.resize(held + kReadSize);
  const ssize_t got = recv(connection.fd.get(), &inbox[held], kReadSize, 0);
  inbox.resize(held + static_cast<size_t>(std::max<ssize_t>(got, 0)));
  if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);

  std::string_view rest = inbox;
  const bool healthy = handle(connection, rest);
  inbox.erase(0, inbox.size() - rest.size());
  return healthy && inbox.size() <= wire::kMaxMessageSize + sizeof(wire::Header);
}

bool TracerServer::handle(Connection& connection, std::string_view& bytes) {
  if (!connection.ingest) {
    auto first = wire::take(bytes);
    if (const auto request = first ? first->open<wire::Capture>() : std::nullopt)
      return begin_capture(connection, *request);
    if (!first || !handshake(connection, *first)) return !first;
  }
  if (!connection.ingest || !connection.sites) return false;
  // Stacks come first and with the journal closed, since naming their frames reads files.
  for (std::string_view rest = bytes; const auto envelope = wire::take(rest);) take_stacks(connection, *envelope);
  {
    auto entry = sinks_.journal.open();
    while (const auto envelope = wire::take(bytes))
      connection.ingest->add(entry, *envelope, connection.sites->stacks());
  }
  if (const auto* recent = connection.ingest->recent_of_xla(); recent != nullptr && connection.xla)
    connection.xla->label(*recent);
  for (const ThreadId thread : connection.ingest->take_new_threads())
    host_.add_feeding_thread(connection.process, thread);
  return !connection.ingest->finished();
}

bool TracerServer::handshake(Connection& connection, wire::Envelope envelope) {
  const auto hello = envelope.open<wire::Hello>();
  connection.process = tree_.identify(connection.pid);
  tally_.processes.insert(connection.process);
  {
    auto entry = sinks_.journal.open();
    entry.recording.processes.edit(connection.process).opened_gpu = true;
    configuration_.oldest_gpu = lowest_compute_capability(entry.recording);
    if (!hello || hello->version != wire::kVersion) {
      entry.recording.add_notice("No trace: the tracer library is from another version of gpuwhy.", connection.process);
      return false;
    }
  }
  if (const auto layout = host_.focus(connection.pid, connection.process)) connection.python = offsets_of(*layout);
  connection.sites.emplace(sinks_, connection.pid, connection.process, connection.python.minor);
  connection.xla.emplace(sinks_, connection.pid);
  connection.ingest.emplace(connection.process, hello->late != 0);
  connection.schedule = schedule_;
  connection.tracing = configuration_.trace != 0;
  command(connection);
  return true;
}

void TracerServer::take_stacks(Connection& connection, wire::Envelope envelope) {
  if (envelope.open<wire::ModuleMap>()) {
    sinks_.native.set_modules(connection.process, envelope.body);
  } else if (const auto message = envelope.open<wire::NativeSample>()) {
    const uint32_t count = std::min(message->register_count, wire::NativeSample::kMaxRegisters);
    sinks_.native.submit(
        {.time = message->time,
         .process = connection.process,
         .thread = message->thread,
         .state = ThreadState::running},
        {message->pc, message->sp, {message->registers, message->registers + count}, std::string(envelope.body)});
  } else if (connection.sites && connection.xla) {
    connection.sites->add(envelope);
    connection.xla->add(envelope);
  }
}

void TracerServer::command(const Connection& connection) const {
  if (!connection.ingest) return;
  wire::Configure configuration = configuration_;
  configuration.trace = connection.tracing ? 1 : 0;
  configuration.native_stacks = connection.python.minor == 0 ? 1 : 0;
  configuration.python = connection.python;
  std::string bytes;
  wire::append(bytes, configuration);
  send(connection.fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void TracerServer::close(Connection& connection) {
  if (connection.capture_ends != 0) sinks_.journal.flush();
  if (!connection.ingest) return;
  tally_.saw_work |= connection.ingest->traffic().operations > 0;
  sinks_.native.forget(connection.process);
  auto entry = sinks_.journal.open();
  connection.ingest->close(entry, monotonic_ns());
  if (!connection.ingest->finished()) cut_off_.emplace_back(connection.process, monotonic_ns());
}

void TracerServer::count_time_cut_off() {
  auto entry = sinks_.journal.open();
  for (const auto& [process, since] : cut_off_) {
    const Nanos end = entry.recording.processes[process].end;
    const Nanos untraced = (end != 0 ? end : monotonic_ns()) - since;
    if (untraced < kLongestDeath) continue;
    entry.recording.add_loss(LossKind::trace_lost_ns, static_cast<double>(untraced), process, since);
    entry.recording.add_notice("The trace stops before its process did, as when a program has closed every descriptor.",
                               process, since);
  }
}

void TracerServer::detach_all() {
  listener_ = Fd();
  configuration_.detach = 1;
  for (const Connection& connection : connections_) command(connection);
  const Nanos deadline = monotonic_ns() + kDetachTimeout;
  const auto is_tracer = [](const Connection& connection) { return connection.capture_ends == 0; };
  while (std::ranges::any_of(connections_, is_tracer) && monotonic_ns() < deadline) serve(deadline - monotonic_ns());
  for (Connection& connection : connections_) close(connection);
  connections_.clear();
  count_time_cut_off();
}

}  // namespace gpuwhy
