#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpuwhy {

/// Gathers an export of any size, and hands it on in blocks.
class Output {
 public:
  explicit Output(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  /// For appending one record to.
  std::string& next() {
    constexpr size_t kBlockBytes = 1U << 20U;
    if (block_.size() >= kBlockBytes) flush();
    return block_;
  }

  void flush() {
    write_(block_);
    block_.clear();
  }

 private:
  std::function<void(std::string_view)> write_;
  std::string block_;
};

}  // namespace gpuwhy
