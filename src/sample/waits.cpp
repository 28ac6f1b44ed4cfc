// What a blocked thread waits for follows from its system call and that call's arguments. A descriptor is looked up in
// /proc/PID/fd, and a socket in /proc/PID/net, which tells a connection that was accepted from one that was opened. For
// poll, select and epoll, the first few descriptors of the set are classified, and requests take precedence over the
// network, and that over pipes.
#include "sample/waits.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>

#include <set>

#include "base/text.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {
namespace {

/// A server can watch thousands; the oldest, which include the one that it listens on, are enough.
constexpr size_t kMostDescriptors = 16;

/// The tables of sockets are long on a busy machine.
constexpr Nanos kSocketsPeriod = 200 * kMillisecond;

uint64_t hexadecimal(std::string_view word) {
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_integer<uint64_t>(word, 16).value_or(0);
}

}  // namespace

std::optional<Blocked> parse_blocked(std::string_view syscall_file) {
  const auto words = split(syscall_file, " \n");
  if (words.size() != 3 && words.size() != 9) return std::nullopt;
  Blocked blocked{.number = parse_integer<long>(words[0]).value_or(-1),
                  .sp = hexadecimal(words[words.size() - 2]),
                  .pc = hexadecimal(words.back())};
  for (size_t i = 0; i + 3 < words.size(); ++i) blocked.arguments[i] = hexadecimal(words[i + 1]);
  return blocked;
}

ThreadState WaitClassifier::classify(const Blocked& blocked, Nanos now) {
  const uint64_t first = blocked.arguments[0];
  switch (blocked.number) {
    case SYS_futex: return ThreadState::lock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep: return ThreadState::sleeping;
    case SYS_wait4:
    case SYS_waitid: return ThreadState::child;
    case SYS_accept:
    case SYS_accept4: return ThreadState::requests;
    case SYS_connect: return ThreadState::network;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg: return descriptor(first, false, now);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendfile:
    case SYS_sendto:
    case SYS_sendmsg: return descriptor(first, true, now);
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_getdents64: return ThreadState::file_read;
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_syncfs:
    case SYS_msync:
    case SYS_close:
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_unlinkat:
    case SYS_renameat2: return ThreadState::file_write;
    case SYS_ppoll: return any_of(polled(blocked), now);
    case SYS_pselect6: return any_of(selected(blocked), now);
    case SYS_epoll_pwait: return any_of(registered(first), now);
#ifdef SYS_poll  // Newer architectures have only the calls above.
    case SYS_poll: return any_of(polled(blocked), now);
    case SYS_select: return any_of(selected(blocked), now);
    case SYS_epoll_wait: return any_of(registered(first), now);
    case SYS_unlink:
    case SYS_rename: return ThreadState::file_write;
#endif
    default: return ThreadState::other_wait;
  }
}

ThreadState WaitClassifier::descriptor(uint64_t fd, bool writing, Nanos now) {
  const std::string target = read_link(proc_path(pid_, fmt::format("fd/{}", fd))).value_or("");
  if (target.starts_with("socket:[")) {
    const ThreadState state = socket(parse_integer<uint64_t>(split(target, "[]").back()).value_or(0), now);
    return writing && state == ThreadState::requests ? ThreadState::network : state;
  }
  if (target.starts_with("pipe:")) return ThreadState::pipe;
  if (starts_with_any(target, {"/dev/pts/", "/dev/tty"}))
    return writing ? ThreadState::file_write : ThreadState::requests;
  if (!target.starts_with('/') || target.starts_with("/dev/nvidia")) return ThreadState::other_wait;
  return writing ? ThreadState::file_write : ThreadState::file_read;
}

ThreadState WaitClassifier::any_of(const std::vector<uint64_t>& descriptors, Nanos now) {
  std::set<ThreadState> states;
  for (const uint64_t fd : descriptors) states.insert(descriptor(fd, false, now));
  for (const ThreadState state : {ThreadState::requests, ThreadState::network, ThreadState::pipe}) {
    if (states.contains(state)) return state;
  }
  return states.empty() ? ThreadState::sleeping : ThreadState::other_wait;
}

std::vector<uint64_t> WaitClassifier::polled(const Blocked& blocked) const {
  std::vector<pollfd> entries(std::min<size_t>(blocked.arguments[1], kMostDescriptors));
  memory_.read(blocked.arguments[0], entries.data(), entries.size() * sizeof(pollfd));
  std::vector<uint64_t> descriptors(entries.size());
  std::ranges::transform(entries, descriptors.begin(), &pollfd::fd);
  return descriptors;
}

std::vector<uint64_t> WaitClassifier::selected(const Blocked& blocked) const {
  std::array<uint8_t, 128> bits{};
  const size_t count = std::min<size_t>(blocked.arguments[0], bits.size() * 8);
  memory_.read(blocked.arguments[1], bits.data(), (count + 7) / 8);
  std::vector<uint64_t> descriptors;
  for (size_t fd = 0; fd < count && descriptors.size() < kMostDescriptors; ++fd) {
    if ((bits[fd / 8] >> (fd % 8) & 1U) != 0) descriptors.push_back(fd);
  }
  return descriptors;
}

std::vector<uint64_t> WaitClassifier::registered(uint64_t epoll) const {
  const std::string info = read_file(proc_path(pid_, fmt::format("fdinfo/{}", epoll))).value_or("");
  const auto words = split(info, " \t\n");
  std::vector<uint64_t> descriptors;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "tfd:") descriptors.push_back(parse_integer<uint64_t>(words[i + 1]).value_or(UINT64_MAX));
  }
  std::ranges::sort(descriptors);
  descriptors.resize(std::min(descriptors.size(), kMostDescriptors));
  return descriptors;
}

ThreadState WaitClassifier::socket(uint64_t inode, Nanos now) {
  if (!sockets_.contains(inode) && now >= sockets_due_) {
    sockets_due_ = now + kSocketsPeriod;
    read_sockets();
  }
  const auto known = sockets_.find(inode);
  return known != sockets_.end() ? known->second : ThreadState::other_wait;
}

void WaitClassifier::read_sockets() {
  sockets_.clear();
  const auto table = [&](const char* name) { return read_file(proc_path(pid_, name)).value_or(""); };
  const auto inode_of = [](std::string_view word) { return parse_integer<uint64_t>(word).value_or(0); };

  // A connection whose local port is one that is listened on was accepted: its peer is a client.
  const std::string tcp = table("net/tcp") + table("net/tcp6");
  std::set<std::string_view> listening;
  std::vector<std::pair<uint64_t, std::string_view>> ports;
  for (const std::string_view line : split(tcp, "\n")) {
    const auto words = split(line, " ");  // number local remote state ... inode
    if (words.size() < 10) continue;
    ports.emplace_back(inode_of(words[9]), words[1].substr(words[1].find(':') + 1));
    if (words[3] == "0A") listening.insert(ports.back().second);
  }
  for (const auto& [inode, port] : ports) {
    sockets_[inode] = listening.contains(port) ? ThreadState::requests : ThreadState::network;
  }

  // Of Unix sockets, only a listener and what it accepted have a path. The others serve as pipes.
  const std::string local = table("net/unix");
  for (const std::string_view line : split(local, "\n")) {
    const auto words = split(line, " ");
    if (words.size() >= 7) sockets_[inode_of(words[6])] = words.size() > 7 ? ThreadState::requests : ThreadState::pipe;
  }
}

}  // namespace gpuwhy
