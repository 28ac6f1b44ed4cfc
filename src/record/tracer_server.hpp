#pragma once

#include <poll.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "record/call_sites.hpp"
#include "record/host_watcher.hpp"
#include "record/ingest.hpp"
#include "record/socket_folder.hpp"
#include "record/untraced.hpp"
#include "record/xla/labeller.hpp"

namespace gpuwhy {

/// The recorder's end of the socket: accepts tracers, commands them and takes what they send.
class TracerServer {
 public:
  /// Listens in a new private folder. With a `schedule`, each tracer follows a copy of it. Throws `Error`.
  TracerServer(HostSinks sinks, ProcessTree& tree, HostWatcher& host, wire::Configure configuration,
               const std::optional<TraceSchedule>& schedule);
  TracerServer(const TracerServer&) = delete;
  TracerServer& operator=(const TracerServer&) = delete;

  const std::string& socket_path() const { return folder_.socket_path(); }
  SocketFolder& folder() { return folder_; }

  /// Serves for at most `timeout`. Returns early, with true, when `also_fd` is readable.
  bool serve(Nanos timeout, int also_fd = -1);

  /// For a recording that begins late.
  void begin_tracing() { configuration_.trace = 1; }

  /// Has every tracer send what it has left and switch itself off, and waits a little for that.
  void detach_all();

  /// Complete after `detach_all`.
  const TracerTally& tally() const { return tally_; }

 private:
  struct Connection {
    Fd fd;
    pid_t pid = 0;
    ProcessId process{};
    std::string inbox;
    std::optional<Ingest> ingest;
    std::optional<TraceSchedule> schedule;
    std::optional<CallSites> sites;
    std::optional<xla::Labeller> xla;
    wire::PythonOffsets python{};
    bool tracing = false;
    Nanos capture_ends = 0;  ///< Not a tracer, but `gpuwhy capture`.
  };

  void accept_waiting();

  /// False when the connection has ended.
  bool receive(Connection& connection);
  bool handle(Connection& connection, std::string_view& bytes);
  bool handshake(Connection& connection, wire::Envelope envelope);
  bool begin_capture(Connection& connection, const wire::Capture& request);
  void update_tracing();
  void take_stacks(Connection& connection, wire::Envelope envelope);
  void command(const Connection& connection) const;
  void close(Connection& connection);
  void count_time_cut_off();

  HostSinks sinks_;
  ProcessTree& tree_;
  HostWatcher& host_;
  wire::Configure configuration_;
  std::optional<TraceSchedule> schedule_;
  SocketFolder folder_;
  Fd listener_;
  std::list<Connection> connections_;
  TracerTally tally_;
  std::vector<std::pair<ProcessId, Nanos>> cut_off_;  ///< Tracers that went away without a word, and when.
};

}  // namespace gpuwhy
