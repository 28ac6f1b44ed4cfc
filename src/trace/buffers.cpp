#include "trace/buffers.hpp"

#include <cstdlib>
#include <string>
#include <utility>

#include "trace/system.hpp"

namespace gpuwhy::trace {

uint8_t* Buffers::lend() {
  const std::scoped_lock lock(mutex_);
  active_ = true;
  if (spare_.empty()) spare_.push_back(static_cast<uint8_t*>(std::malloc(kSize)));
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

Buffers::Fingerprints Buffers::fingerprints() {
  std::unique_lock lock(mutex_);
  const auto lent = lent_;
  lock.unlock();
  Fingerprints all;
  std::string copy(kSize, '\0');
  for (const auto& [buffer, number] : lent) {
    // Through the kernel, since another client may have freed it.
    const bool read = read_own_memory(reinterpret_cast<uint64_t>(buffer), copy.data(), kSize) > 0;
    all[number] = read ? std::hash<std::string>()(copy) : 0;
  }
  return all;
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
