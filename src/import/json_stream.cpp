#include "import/json_stream.hpp"

#include <cstring>
#include <utility>

namespace gpuwhy {
namespace {

constexpr size_t kLeastRead = 256U << 10U;
constexpr std::string_view kSpace = " \t\r\n,";
constexpr size_t kNone = std::string_view::npos;

constexpr size_t kLongestValue = 64U << 20U;
constexpr size_t kDeepestValue = 1000;

/// The position of the quote that closes the string at `open`. A line's end closes it too, so that a quote which the
/// writer did not escape spoils one event and not all that follow.
size_t string_end(std::string_view text, size_t open) {
  for (size_t i = open + 1; i < text.size(); ++i) {
    if (text[i] == '"' || text[i] == '\n') return i;
    if (text[i] == '\\') ++i;
  }
  return kNone;
}

}  // namespace

size_t JsonStream::value_length(std::string_view text) {
  if (text[0] != '{' && text[0] != '[' && text[0] != '"') return text.find_first_of(" \t\r\n,{}]", 1);
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') i = string_end(text, i);
    if (i == kNone) break;
    if (text[i] == '{' || text[i] == '[') ++depth;
    if (text[i] == '}' || text[i] == ']') --depth;
    if (depth > kDeepestValue) throw JsonLimit("an entry is nested more than 1,000 deep");
    if (depth == 0) return i + 1;
  }
  return kNone;
}

JsonStream::JsonStream(Input& input) : input_(input) { read_more(); }

bool JsonStream::read_more() {
  std::memmove(buffer_.data(), buffer_.data() + used_, filled_ - used_);
  filled_ -= used_;
  dropped_ += std::exchange(used_, 0);
  // Doubling keeps the scans of one vast value linear.
  const size_t wanted = std::max(kLeastRead, filled_);
  if (buffer_.size() < filled_ + wanted) buffer_.resize(filled_ + wanted);
  const size_t got = input_.read({buffer_.data() + filled_, wanted});
  filled_ += got;
  return got > 0;
}

bool JsonStream::skip_space() {
  do {
    used_ += std::min(rest().find_first_not_of(kSpace), rest().size());
  } while (rest().empty() && read_more());
  return !rest().empty();
}

bool JsonStream::take(char wanted) {
  if (!skip_space() || rest()[0] != wanted) return false;
  ++used_;
  return true;
}

std::optional<std::string_view> JsonStream::value() {
  if (!skip_space()) return std::nullopt;
  size_t length = value_length(rest());
  while (length == kNone && rest().size() <= kLongestValue && read_more()) length = value_length(rest());
  if (std::min(length, rest().size()) > kLongestValue) throw JsonLimit("an entry is longer than 64 MiB");
  if (length == kNone) return std::nullopt;
  const std::string_view found = rest().substr(0, length);
  used_ += length;
  return found;
}

std::string_view JsonStream::peek(size_t size) {
  if (size > kLongestValue) throw JsonLimit("an entry is longer than 64 MiB");
  skip_space();
  while (rest().size() < size && read_more()) {
  }
  return rest().substr(0, size);
}

std::string_view JsonStream::likely_objects(size_t size) {
  const std::string_view text = peek(size);
  for (size_t open = text.rfind('{'); open != kNone && open > 0; open = text.rfind('{', open - 1)) {
    const size_t close = text.find_last_not_of(kSpace, open - 1);
    if (close != kNone && text[close] == '}') return text.substr(0, close + 1);
  }
  return {};
}

}  // namespace gpuwhy
