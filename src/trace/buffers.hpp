#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gpuwhy::trace {

/// The buffers that CUPTI fills. Its callbacks only move pointers; the tracer's thread does the reading.
class Buffers {
 public:
  /// Small, since CUPTI withholds one until its last kernel has ended.
  static constexpr size_t kSize = 512U << 10U;

  struct Filled {
    uint8_t* data;
    size_t size;
  };

  /// CUPTI crashes on a refusal before 12.9, so this is null only when memory has run out.
  uint8_t* lend();
  void accept(uint8_t* buffer, size_t filled);

  /// While no session reads them, filled buffers are thrown away. CUPTI goes on recording graphs for ever.
  void set_read(bool read);

  std::vector<Filled> take_filled();
  void recycle(uint8_t* buffer);

  /// Returns when a buffer is filled, `wake` is called, or the time is up.
  void wait(int milliseconds);
  void wake();

  /// Counts the buffers that were ever lent.
  uint64_t loans();

  /// Whether CUPTI still holds one of the first `loans` buffers.
  bool any_lent(uint64_t loans = UINT64_MAX);

  /// What CUPTI has written so far to a buffer that it holds. It is the only sign of life from one that is withheld.
  struct Held {
    uint64_t loan;
    std::string bytes;
    bool operator==(const Held&) const = default;
  };
  enum class Which : uint8_t { oldest, newest };
  std::optional<Held> peek(Which which);

  /// Gives up on those that it holds, which another client may have freed.
  void write_off();

  /// Whether CUPTI has asked for or returned a buffer since the last call.
  bool take_activity();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<uint8_t*> spare_;
  std::vector<std::pair<uint8_t*, uint64_t>> lent_;  ///< Each with its number, oldest first.
  uint64_t loans_ = 0;
  std::vector<Filled> filled_;
  bool read_ = false;
  bool active_ = false;
  bool woken_ = false;
};

}  // namespace gpuwhy::trace
