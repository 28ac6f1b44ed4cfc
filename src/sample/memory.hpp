#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <optional>
#include <span>

namespace gpuwhy {

using Address = uint64_t;

/// Another process's memory, read while it runs. A bad address fails the read and harms neither process.
class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  /// Returns how much was read, which is less than asked where the mapping ends. With 0, errno says why.
  size_t read(Address address, void* out, size_t size) const {
    const iovec from = piece(address, size);
    return gather({&from, 1}, out, size);
  }

  /// Reads many pieces in one system call, one after another into `out`.
  size_t gather(std::span<const iovec> pieces, void* out, size_t size) const {
    const iovec to{out, size};
    const ssize_t got = process_vm_readv(pid_, &to, 1, pieces.data(), pieces.size(), 0);
    return got > 0 ? static_cast<size_t>(got) : 0;
  }

  template <class Value>
  std::optional<Value> get(Address address) const {
    Value value{};
    return read(address, &value, sizeof value) == sizeof value ? std::optional(value) : std::nullopt;
  }

  /// The pointer at `address`; null where it cannot be read.
  Address pointer(Address address) const { return get<Address>(address).value_or(0); }

  static iovec piece(Address address, size_t size) {
    return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  pid_t pid_;
};

}  // namespace gpuwhy
