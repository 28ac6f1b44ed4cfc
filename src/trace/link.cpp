#include "trace/link.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace gpuwhy::trace {
namespace {

/// Programs get the lowest free descriptor, so a high one is neither taken from them nor soon reused by them.
constexpr int kOutOfTheWay = 700;

}  // namespace

bool Link::connect(const char* path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (std::string_view(path).copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) return false;
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return false;
  if (const int high = fcntl(fd, F_DUPFD_CLOEXEC, kOutOfTheWay); high >= 0) {
    ::close(fd);
    fd = high;
  }
  struct stat status{};
  if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 || fstat(fd, &status) != 0) {
    ::close(fd);
    return false;
  }
  fd_ = fd;
  device_ = status.st_dev;
  inode_ = status.st_ino;
  return true;
}

bool Link::usable() {
  struct stat status{};
  if (fd_ >= 0 && (fstat(fd_, &status) != 0 || status.st_ino != inode_ || status.st_dev != device_)) fd_ = -1;
  return fd_ >= 0;
}

void Link::close() {
  if (usable()) ::close(fd_);
  fd_ = -1;
}

bool Link::wait_for(short events, int patience_ms) const {
  pollfd waiting{.fd = fd_, .events = events};
  int ready = 0;
  do {
    ready = poll(&waiting, 1, patience_ms);
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

void Link::send(int patience_ms) {
  while (sent_ < outbox_.size() && usable()) {
    const ssize_t taken = ::send(fd_, outbox_.data() + sent_, outbox_.size() - sent_, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (taken > 0) {
      sent_ += static_cast<size_t>(taken);
    } else if (errno != EAGAIN && errno != EINTR) {
      close();
    } else if (!wait_for(POLLOUT, patience_ms)) {
      break;
    }
  }
  if (!connected()) sent_ = outbox_.size();
  if (sent_ >= outbox_.size() / 2) {
    outbox_.erase(0, sent_);
    sent_ = 0;
  }
}

std::optional<wire::Configure> Link::receive(int patience_ms) {
  for (;;) {
    std::string_view rest = inbox_;
    if (auto envelope = wire::take(rest)) {
      const auto message = envelope->open<wire::Configure>();
      inbox_.erase(0, inbox_.size() - rest.size());
      return message;
    }
    if (!usable() || !wait_for(POLLIN, patience_ms)) return std::nullopt;
    std::array<char, 256> block{};
    const ssize_t got = recv(fd_, block.data(), block.size(), MSG_DONTWAIT);
    if (got > 0) inbox_.append(block.data(), static_cast<size_t>(got));
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) close();
  }
}

}  // namespace gpuwhy::trace
