#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "import/load.hpp"

struct gzFile_s;

namespace gpuwhy {

/// The bytes of a file or pipe from first to last, inflated if they are gzipped. Text in UTF-16 or UTF-32 comes as
/// UTF-8, and without a byte order mark. Throws `Error`.
class Input {
 public:
  explicit Input(const std::string& path, Progress progress = {});
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  const std::string& path() const { return path_; }

  /// The first bytes, enough to recognise a format by. Looking at them does not use them up.
  std::string_view head() const { return head_; }

  /// Whether `path()` can be opened again to get the same bytes: it is not gzipped, converted or a pipe.
  bool is_plain_file() const { return plain_; }

  /// On disk. 0 for a pipe.
  int64_t size() const { return size_; }

  /// For a reader that goes to the file itself.
  const Progress& progress() const { return progress_; }

  /// Fills `buffer`, or as much of it as there is left. Returns how much.
  size_t read(std::span<char> buffer);
  std::string read_all();

  /// Whether the gzipped data ended early or was damaged. What came before is still given.
  bool cut() const { return cut_; }

 private:
  class Transcoder;

  size_t read_file(std::span<char> buffer);
  size_t read_content(std::span<char> buffer);

  std::string path_;
  Progress progress_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::unique_ptr<Transcoder> transcoder_;
  int64_t size_ = 0;
  std::string head_;
  size_t head_used_ = 0;
  bool plain_ = false;
  bool cut_ = false;
};

}  // namespace gpuwhy
