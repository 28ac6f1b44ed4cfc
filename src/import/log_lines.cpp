#include "import/log_lines.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace gpuwhy::logs {
namespace {

constexpr size_t kBlockBytes = 256U << 10U;
constexpr size_t kLongestLine = 1U << 20U;

/// A year of 8 GPUs at a row a second. Reading it takes minutes.
constexpr int64_t kMostGibibytes = 16;

/// A crash can leave zeros in a file, and DOS ends one with Ctrl-Z.
bool is_filler(char c) { return c == '\0' || c == '\x1A'; }

/// A terminal's transcript has colour codes, joined files have byte order marks in the middle, and a spreadsheet puts
/// no-break spaces in numbers and times.
void make_plain(std::string& line) {
  for (size_t at = 0; (at = line.find("\x1B[", at)) != std::string::npos;)
    line.erase(at, std::min(line.find_first_not_of("0123456789;", at + 2), line.size()) + 1 - at);
  if (std::ranges::all_of(line, [](unsigned char c) { return c < 0x80; })) return;
  boost::replace_all(line, "\uFEFF", "");
  boost::replace_all(line, "\u00A0", " ");
  boost::replace_all(line, "\u202F", " ");
}

}  // namespace

LineReader::LineReader(Input& input) : input_(input) {
  if (input.size() > kMostGibibytes << 30U)
    throw Error(fmt::format("it is over {} GiB, the limit for a log. Split it by time", kMostGibibytes));
}

std::optional<std::string_view> LineReader::next() {
  line_.clear();
  for (;;) {
    if (used_ == text_.size()) {
      text_.resize(kBlockBytes);
      text_.resize(input_.read(text_));
      used_ = 0;
      unfinished_ = text_.empty();
      if (unfinished_ && line_.empty()) return std::nullopt;
      if (unfinished_) break;
    }
    const char c = text_[used_++];
    if (is_filler(c) || (std::exchange(after_return_, c == '\r') && c == '\n')) continue;
    if (c == '\n' || c == '\r') break;
    if (line_.size() == kLongestLine)
      throw Error(fmt::format("line {} is over {} MiB long, which no log's is", number_ + 1, kLongestLine >> 20U));
    line_ += c;
  }
  ++number_;
  make_plain(line_);
  return line_;
}

std::vector<std::string> first_lines(const Input& input) {
  std::vector<std::string> lines;
  for (const std::string_view text : split(input.head(), "\r\n")) {
    std::string& line = lines.emplace_back(text);
    std::erase_if(line, is_filler);
    make_plain(line);
  }
  return lines;
}

}  // namespace gpuwhy::logs
