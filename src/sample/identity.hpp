// Whether the process numbers that the driver gives are this PID namespace's, and whose a process is.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace gpuwhy {

/// Whether this is the host's own PID namespace, and not a container's.
bool in_host_pid_namespace();

/// Whether this is Linux under Windows.
bool on_wsl();

/// Whether a PID from the driver's list is also the number of that process here. In a container it may be the host's,
/// and belong here to a process that has nothing to do with it.
bool is_gpu_client(pid_t pid);

std::optional<uid_t> user_id(pid_t pid);
bool may_read(uid_t user, const std::string& path);

/// The name of the process's user, or the number of one that has no name here. Empty where the process has ended.
std::string process_user(pid_t pid);

/// Why this process may not read that one's memory, and what would let it. Empty where it may.
std::string missing_permission(pid_t pid);

}  // namespace gpuwhy
