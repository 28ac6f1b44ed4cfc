#include "trace/buffers.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// Follows each buffer, until another client frees it and the memory is used again.
constexpr uint64_t kSeal = 0x7968'7775'7067'2e2eULL;

}  // namespace

uint8_t* Buffers::lend() {
  const std::scoped_lock lock(mutex_);
  active_ = true;
  if (spare_.empty()) spare_.push_back(static_cast<uint8_t*>(std::malloc(kSize + sizeof kSeal)));
  if (spare_.back() != nullptr) std::memcpy(spare_.back() + kSize, &kSeal, sizeof kSeal);
  lent_.emplace_back(spare_.back(), loans_++);
  spare_.pop_back();
  return lent_.back().first;
}

void Buffers::accept(uint8_t* buffer, size_t filled) {
  const std::scoped_lock lock(mutex_);
  active_ = true;
  // A buffer that we did not lend is an earlier client's, and not ours to free.
  if (std::erase_if(lent_, [&](const auto& loan) { return loan.first == buffer; }) == 0 || buffer == nullptr) return;
  if (!read_) return std::free(buffer);
  filled_.push_back({buffer, filled});
  changed_.notify_one();
}

void Buffers::set_read(bool read) {
  const std::scoped_lock lock(mutex_);
  read_ = read;
}

std::vector<Buffers::Filled> Buffers::take_filled() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(filled_, {});
}

void Buffers::recycle(uint8_t* buffer) {
  constexpr size_t kMostSpare = 8;
  const std::scoped_lock lock(mutex_);
  if (spare_.size() < kMostSpare) {
    spare_.push_back(buffer);
  } else {
    std::free(buffer);
  }
}

void Buffers::wait(int milliseconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(milliseconds), [&] { return woken_ || !filled_.empty(); });
  woken_ = false;
}

void Buffers::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

uint64_t Buffers::loans() {
  const std::scoped_lock lock(mutex_);
  return loans_;
}

bool Buffers::any_lent(uint64_t loans) {
  const std::scoped_lock lock(mutex_);
  return !lent_.empty() && lent_.front().second < loans;
}

// It reads through the kernel, since another client may have freed the buffer. CUPTI zeroes one before it writes.
std::optional<Buffers::Held> Buffers::peek(Which which) {
  constexpr size_t kBlock = 4096;
  std::unique_lock lock(mutex_);
  if (lent_.empty()) return std::nullopt;
  const auto [buffer, loan] = which == Which::oldest ? lent_.front() : lent_.back();
  lock.unlock();
  const auto address = reinterpret_cast<uint64_t>(buffer);
  Held held{loan};
  uint64_t seal = 0;
  if (!copy_own_memory(address + kSize, &seal, sizeof seal) || seal != kSeal) return held;
  size_t used = 0;
  for (std::string block(kBlock, '\0'); held.bytes.size() < kSize;) {
    if (!copy_own_memory(address + held.bytes.size(), block.data(), kBlock)) break;
    const size_t last = block.find_last_not_of('\0');
    if (last == std::string::npos) break;
    used = held.bytes.size() + last + 1;
    held.bytes += block;
  }
  held.bytes.resize(used);
  return held;
}

void Buffers::write_off() {
  const std::scoped_lock lock(mutex_);
  lent_.clear();
}

bool Buffers::take_activity() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(active_, false);
}

}  // namespace gpuwhy::trace
