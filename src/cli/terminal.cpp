#include "cli/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"

namespace gpuwhy::cli {
namespace {

constexpr size_t kNarrowest = 60;
constexpr size_t kWidest = 120;

}  // namespace

size_t parse_width(const std::string& text) {
  const auto columns = parse_integer<size_t>(text);
  if (!columns) throw Error("'" + text + "' is not a number of columns");
  return std::clamp(*columns, kNarrowest, kWidest);
}

TextStyle style_for(int fd) {
  TextStyle style;
  if (isatty(fd) == 0) return style;
  style.color = environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  if (winsize size{}; ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    style.width = std::clamp<size_t>(size.ws_col, kNarrowest, kWidest);
  }
  return style;
}

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw system_error("cannot write to standard output");
}

void say(std::string_view sentence) { write_all(STDERR_FILENO, "gpuwhy: " + printable(sentence) + "\n"); }

}  // namespace gpuwhy::cli
