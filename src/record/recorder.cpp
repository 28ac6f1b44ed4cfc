#include "record/recorder.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "model/launcher.hpp"
#include "record/gpu_watcher.hpp"
#include "record/placement_watcher.hpp"
#include "record/tracer_server.hpp"
#include "record/visit.hpp"

namespace gpuwhy {
namespace {

/// What a crash of the recorder can lose.
constexpr Nanos kFlushPeriod = kSecond;

/// Snapshots of stacks wait for the main loop, so it must come round this often.
constexpr Nanos kLongestWait = 100 * kMillisecond;

constexpr const char* kCudaInjection = "CUDA_INJECTION64_PATH";
constexpr const char* kNvtxInjection = "NVTX_INJECTION64_PATH";

/// Whether the variable already names another tool's library. It holds only one.
bool is_taken(const char* variable) {
  const std::string value = environment(variable);
  return !value.empty() && value != "none" && !contains(base_name(value), "gpuwhy");
}

const char* name_of(TraceMode mode) {
  return mode == TraceMode::off ? "off" : mode == TraceMode::full ? "full" : "auto";
}

/// The same on every machine of a job.
uint64_t job_number() {
  return std::hash<std::string>()(environment("SLURM_JOB_ID") + environment("PBS_JOBID") + environment("LSB_JOBID"));
}

/// Each watched thread holds a few files open. The program, which has started by now, keeps its own limit.
void raise_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

struct Recorder::Parts {
  Parts(Fd file, const RecorderOptions& chosen) : options(chosen), journal(std::move(file), chosen.max_bytes) {}

  void listen();
  bool wait(Nanos timeout, int fd);
  void end_visit();

  RecorderOptions options;
  Journal journal;
  Sources sources{!options.no_source};
  NativeStacks native{journal, sources};
  ProcessTree tree{journal, options.keep_arguments};
  HostWatcher host{tree, {journal, sources, native}};
  GpuWatcher gpus{journal, tree, {options.sample_period}};
  PlacementWatcher placement{journal};
  std::optional<TracerServer> server;
  std::vector<pid_t> to_visit;
  std::map<pid_t, ProcessId> visited;  ///< As they were when the visit began.
  std::optional<Visit> visit;
  std::vector<std::string> environment;
  pid_t root = 0;
  Nanos begin = 0;
  bool begun = false;
  Nanos flush_due = 0;
};

void Recorder::Parts::listen() {
  if (is_taken(kCudaInjection)) throw Error(std::string("another tool has set ") + kCudaInjection);
  const std::string library = tracer_path();
  const wire::Configure configuration{.trace = options.delay == 0, .all_calls = options.all_calls};
  std::optional<TraceSchedule> schedule;
  if (options.trace == TraceMode::automatic) schedule.emplace(options.budget, job_number());
  server.emplace(HostSinks{journal, sources, native}, tree, host, configuration, schedule);
  environment = {std::string(kCudaInjection) + "=" + library,
                 std::string(wire::kSocketVariable) + "=" + server->socket_path()};
  if (!options.attaches) tree.expect_environment(environment);
  if (!is_taken(kNvtxInjection)) environment.push_back(std::string(kNvtxInjection) + "=" + library);
}

void Recorder::Parts::end_visit() {
  std::map<pid_t, std::string> refusals = visit->finish();
  for (const auto& [pid, process] : visited) {
    if (tree.find(pid) == ProcessId::none || server->tally().processes.contains(tree.find(pid))) continue;
    refusals.try_emplace(pid,
                         tree.find(pid) != process ? "it replaced itself with another program during the capture."
                         : has_loaded_tracer(pid)
                             ? "its tracer did not answer in time. Another gpuwhy, or another version, may have it."
                             : "it has not loaded the tracer. One of its threads may hold the loader's lock.");
    auto entry = journal.open();
    entry.recording.add_notice(fmt::format("Process {} has only samples: {}", pid, refusals[pid]));
    entry.recording.add_loss(LossKind::untraced_processes, 1.0);
  }
  visit.reset();
}

bool Recorder::Parts::wait(Nanos timeout, int fd) {
  native.unwind_queued();
  if (server) return server->serve(timeout, fd);
  pollfd waiting{fd, POLLIN};
  return poll(&waiting, 1, static_cast<int>(std::max<Nanos>(timeout, 0) / kMillisecond) + 1) > 0;
}

Recorder::Recorder(Fd file, const RecorderOptions& options)
    : parts_(std::make_unique<Parts>(std::move(file), options)) {
  try {
    if (options.trace != TraceMode::off) parts_->listen();
  } catch (const Error& error) {
    note_untraced(error.what());
  }
  utsname system{};
  uname(&system);
  Recording& recording = journal().open().recording;  // There is no other thread yet.
  recording.add_fact(FactKey::source, "gpuwhy " GPUWHY_VERSION);
  recording.add_fact(FactKey::trace, parts_->server ? name_of(options.trace) : "off");
  recording.add_fact(FactKey::kernel, system.release);
  add_launch_facts(recording, gpuwhy::environment);
  if (options.delay > 0) recording.add_fact(FactKey::delay, std::to_string(options.delay));
}

Recorder::~Recorder() = default;

const std::vector<std::string>& Recorder::tracer_environment() const { return parts_->environment; }
std::string Recorder::socket_path() const { return parts_->server ? parts_->server->socket_path() : ""; }
Journal& Recorder::journal() { return parts_->journal; }
Sources& Recorder::sources() { return parts_->sources; }

void Recorder::note_untraced(const std::string& reason) {
  auto entry = journal().open();
  entry.recording.add_notice("No trace, only samples: " + reason + ".");
  entry.recording.add_loss(LossKind::untraced_processes, Reading());
}

void Recorder::visit(std::vector<pid_t> pids) { parts_->to_visit = std::move(pids); }

void Recorder::start(pid_t root) {
  Parts& parts = *parts_;
  raise_file_limit();
  parts.root = root;
  parts.begin = monotonic_ns() + parts.options.delay;
  parts.tree.identify(root);
  const bool visits = !parts.to_visit.empty();
  if (visits) parts.tree.scan();  // Or a tracer could answer before its parent is known.
  for (const pid_t pid : parts.to_visit) parts.visited[pid] = parts.tree.find(pid);
  if (visits || !parts.server) parts.host.look_from_outside();
  parts.host.start();
  parts.gpus.start(parts.begin);
  if (visits && parts.server) parts.visit.emplace(parts.to_visit, tracer_path(), parts.server->folder());
}

bool Recorder::record_until_readable(int fd) {
  Parts& parts = *parts_;
  const Nanos end = parts.options.duration ? parts.begin + *parts.options.duration : kForever;
  for (Nanos now = monotonic_ns(); now < end; now = monotonic_ns()) {
    if (!parts.begun && now >= parts.begin) {
      parts.begun = true;
      parts.host.begin_sampling();
      if (parts.server) parts.server->begin_tracing();
    }
    if (parts.options.until_file && access(parts.options.until_file->c_str(), F_OK) == 0) break;
    if (now >= parts.flush_due) {
      parts.placement.sample(now);
      parts.journal.flush();
      parts.flush_due = now + kFlushPeriod;
    }
    if (parts.wait(std::min({now + kLongestWait, parts.flush_due, parts.begun ? end : parts.begin}) - now, fd))
      return true;
  }
  return false;
}

std::string Recorder::finish(const std::string& ending, bool root_has_ended) {
  Parts& parts = *parts_;
  if (root_has_ended) parts.tree.remove(parts.root);
  parts.host.stop();
  parts.gpus.stop();
  if (parts.visit) parts.end_visit();
  parts.native.unwind_queued();
  if (parts.server) parts.server->detach_all();
  if (parts.server && !parts.options.attaches) {
    const auto obstacles = parts.tree.obstacles();
    explain_untraced(parts.journal.open().recording, parts.server->tally(), obstacles);
  }
  parts.server.reset();
  {
    auto entry = parts.journal.open();
    entry.recording.add_fact(FactKey::ending, ending);
    if (!parts.begun && parts.options.delay > 0) entry.recording.add_notice("The program ended before --delay was up.");
  }
  parts.journal.close();
  return parts.journal.failure();
}

std::string installed_path(const std::string& relative) {
  const std::filesystem::path executable = read_link("/proc/self/exe").value_or("");
  return executable.parent_path().parent_path() / relative;
}

std::string tracer_path() {
  std::string path = installed_path("lib/gpuwhy/libgpuwhy_trace.so");
  if (access(path.c_str(), R_OK) != 0) throw system_error("cannot read the tracer library " + path);
  return path;
}

}  // namespace gpuwhy
