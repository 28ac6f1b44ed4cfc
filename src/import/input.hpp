#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "import/load.hpp"

struct gzFile_s;

namespace gpuwhy {

/// The bytes of a file or pipe from first to last, inflated if they are gzipped. Throws `Error`.
class Input {
 public:
  explicit Input(const std::string& path, Progress progress = {});

  const std::string& path() const { return path_; }

  /// The first bytes, enough to recognise a format by. Looking at them does not use them up.
  std::string_view head() const { return head_; }

  /// Whether `path()` can be opened again to get the same bytes: it is neither gzipped nor a pipe.
  bool is_plain_file() const { return plain_; }

  /// For a reader that goes to the file itself.
  const Progress& progress() const { return progress_; }

  /// Fills `buffer`, or as much of it as there is left. Returns how much.
  size_t read(std::span<char> buffer);
  std::string read_all();

  /// Whether the gzipped data ended early or was damaged. What came before is still given.
  bool cut() const { return cut_; }

 private:
  size_t read_file(std::span<char> buffer);

  std::string path_;
  Progress progress_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  int64_t size_ = 0;  ///< On disk. 0 for a pipe.
  std::string head_;
  size_t head_used_ = 0;
  bool plain_ = false;
  bool cut_ = false;
};

/// Without the three bytes that Windows puts before UTF-8.
inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace gpuwhy
