#include "record/sources.hpp"

#include <sys/stat.h>

#include <utility>

#include "base/os.hpp"
#include "base/text.hpp"
#include "frameworks/framework.hpp"
#include "model/names.hpp"
#include "record/secrets.hpp"

namespace gpuwhy {
namespace {

constexpr off_t kLargestFile = 4 << 20;
constexpr size_t kLongestLine = 200;
constexpr size_t kLongestMasked = 4096;  ///< Enough to fill a line even where long secrets shrink to a mask.

}  // namespace

std::vector<std::string> Sources::lines_of(std::string_view text) {
  names_double_ |= says(text, Says::double_precision);
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    lines.emplace_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return lines;
}

bool Sources::take_double_precision() {
  const std::scoped_lock lock(mutex_);
  return names_double_ && !std::exchange(told_double_, true);
}

std::string Sources::line(const std::string& file, uint32_t number) {
  if (!wanted_) return {};
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = files_.try_emplace(file);
  // Only a regular file: a script's name can be a pipe, which belongs to the program.
  struct stat status{};
  if (added && stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size < kLargestFile) {
    entry->second = lines_of(read_file(file).value_or(""));
  }
  if (number == 0 || number > entry->second.size()) return {};
  const std::string_view text = std::string_view(entry->second[number - 1]).substr(0, kLongestMasked);
  return shorten(valid_utf8(masked_source(text)), kLongestLine);
}

void Sources::provide(const std::string& file, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  files_[file] = lines_of(text);
}

}  // namespace gpuwhy
