#include "sample/identity.hpp"

#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "sample/memory.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {

// The owner of /proc/PID will not do: that is root for a process that may not dump core.
std::optional<uid_t> user_id(pid_t pid) {
  const std::string ids = status_field(pid, "Uid");
  return parse_integer<uid_t>(ids.substr(0, ids.find('\t')));
}

// The kernel judges by this thread's file-system user, which only root can change.
bool may_read(uid_t user, const std::string& path) {
  const auto before = static_cast<uid_t>(setfsuid(user));
  const bool opens = static_cast<bool>(open_for_reading(path));
  setfsuid(before);
  return opens;
}

bool in_host_pid_namespace() {
  // The kernel gives the first namespace a fixed number, PROC_PID_INIT_INO.
  return read_link("/proc/self/ns/pid") == "pid:[4026531836]";
}

bool on_wsl() { return contains(lower_case(read_file("/proc/sys/kernel/osrelease").value_or("")), "microsoft"); }

bool is_gpu_client(pid_t pid) {
  const std::string maps = read_file(proc_path(pid, "maps")).value_or("");
  if (!maps.empty()) return pid != getpid() && contains_any(maps, {"/dev/nvidia", "/libcuda.so"});
  // Another user's mappings are hidden, and so only the host's numbers can be taken on trust. A kernel thread has none.
  return in_host_pid_namespace() && !process_arguments(pid).empty();
}

std::string process_user(pid_t pid) {
  const auto id = user_id(pid);
  if (!id) return {};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> room{};
  getpwuid_r(*id, &entry, room.data(), room.size(), &found);
  return found != nullptr ? printable(entry.pw_name) : std::to_string(*id);
}

std::string missing_permission(pid_t pid) {
  // Permission is checked before the address is.
  if (RemoteMemory(pid).get<char>(0) || errno == EFAULT || errno == ESRCH) return {};
  if (user_id(pid) != getuid() && getuid() != 0)
    return "It belongs to " + process_user(pid) + ": run gpuwhy as that user, or with sudo for CAP_SYS_PTRACE.";
  const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  if (scope == "3") return "kernel.yama.ptrace_scope is 3, which forbids it to everyone until the next boot.";
  if (scope != "0" && getuid() != 0) {
    return "kernel.yama.ptrace_scope is " + scope +
           ": run gpuwhy with sudo for CAP_SYS_PTRACE, or `sudo sysctl kernel.yama.ptrace_scope=0`.";
  }
  return "It takes CAP_SYS_PTRACE: run gpuwhy with sudo, or start the container with --cap-add SYS_PTRACE.";
}

}  // namespace gpuwhy
