#include "record/visit.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/inject/inject.hpp"
#include "sample/identity.hpp"
#include "sample/modules.hpp"
#include "sample/procfs.hpp"
#include "trace/wire.hpp"

namespace gpuwhy {
namespace {

/// The name by which the process's loader knows it, even where the file has gone since.
std::optional<std::string> loaded_tracer(pid_t pid) {
  for (const Module& module : parse_modules(read_file(proc_path(pid, "maps")).value_or(""))) {
    if (base_name(module.path).starts_with("libgpuwhy_trace.so"))
      return module.path.substr(0, module.path.rfind(" (deleted)"));
  }
  return std::nullopt;
}

/// Whether `path` is the same file for that process as for this one.
bool sees(pid_t pid, const std::string& path) {
  struct stat ours{}, theirs{};
  return stat(path.c_str(), &ours) == 0 && stat(proc_path(pid, "root" + path).c_str(), &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/// Empty on success.
std::string bring_tracer(pid_t pid, const std::string& tracer, SocketFolder& folder, const std::stop_token& stop) try {
  if (std::string missing = missing_permission(pid); !missing.empty()) return "gpuwhy may not debug it. " + missing;
  if (read_link(proc_path(pid, "ns/pid")) != read_link("/proc/self/ns/pid") || !sees(pid, folder.socket_path()))
    return "it is in another container. Run `gpuwhy capture` in there, as with `docker exec`.";
  const uid_t user = user_id(pid).value_or(geteuid());
  if (user != geteuid()) folder.admit(user);
  // A second copy would find the first one's hooks in its way.
  std::optional<std::string> library = loaded_tracer(pid);
  if (!library) library = sees(pid, tracer) && may_read(user, tracer) ? tracer : folder.lend(tracer);
  inject::start_thread_in(pid, {*library, wire::kVisitFunction, folder.socket_path()}, stop);
  return {};
} catch (const std::exception& error) {
  return fmt::format("{}.", error.what());
}

}  // namespace

Visit::Visit(std::vector<pid_t> pids, const std::string& tracer, SocketFolder& folder)
    : pids_(std::move(pids)), thread_([this, tracer, &folder](const std::stop_token& stop) {
        for (const pid_t pid : pids_) {
          std::string refusal =
              stop.stop_requested() ? "the capture ended first." : bring_tracer(pid, tracer, folder, stop);
          if (!refusal.empty()) refusals_[pid] = std::move(refusal);
        }
      }) {}

std::map<pid_t, std::string> Visit::finish() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
  return refusals_;
}

bool has_loaded_tracer(pid_t pid) { return loaded_tracer(pid).has_value(); }

}  // namespace gpuwhy
