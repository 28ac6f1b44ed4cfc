#include "cli/screen.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/os.hpp"

namespace gpuwhy::cli {
namespace {

// The alternate screen, with no cursor and no wrapping.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

}  // namespace

bool Screen::is_available() {
  const std::string kind = environment("TERM");
  const pid_t foreground = tcgetpgrp(STDOUT_FILENO);
  return isatty(STDOUT_FILENO) != 0 && !kind.empty() && kind != "dumb" && (foreground < 0 || foreground == getpgrp());
}

Screen::Screen() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    modes_ = modes;
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  write_all(STDOUT_FILENO, kEnter);
}

Screen::~Screen() {
  write_all(STDOUT_FILENO, kLeave);
  if (modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*modes_);
}

Screen::Size Screen::size() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0
             ? Size{size.ws_col, size.ws_row}
             : Size{80, 24};
}

void Screen::show(std::string_view text) {
  std::string out = shown_.empty() ? "\x1b[2J" : "";
  shown_.resize(size().rows);
  for (size_t row = 0; row < shown_.size(); ++row) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line != shown_[row]) out += fmt::format("\x1b[{};1H\x1b[K{}", row + 1, shown_[row] = line);
  }
  write_all(STDOUT_FILENO, out);
}

int Screen::keyboard() const { return modes_ && !hung_up_ ? STDIN_FILENO : -1; }

std::vector<std::string> Screen::read_keys() {
  std::array<char, 256> bytes{};
  const ssize_t got = read(STDIN_FILENO, bytes.data(), bytes.size());
  hung_up_ = got <= 0;
  std::vector<std::string> keys;
  for (std::string_view typed(bytes.data(), hung_up_ ? 0 : static_cast<size_t>(got)); !typed.empty();) {
    // A special key is ESC, [ or O, perhaps some numbers, and a last character.
    const bool special = typed.starts_with("\x1b[") || typed.starts_with("\x1bO");
    const size_t last = special ? std::min(typed.find_first_not_of("0123456789;", 2), typed.size() - 1) : 0;
    constexpr const char* kArrows[] = {"up", "down", "right", "left"};
    if (special && typed[last] >= 'A' && typed[last] <= 'D') keys.emplace_back(kArrows[typed[last] - 'A']);
    if (!special) keys.emplace_back(1, typed[0]);
    typed.remove_prefix(last + 1);
  }
  return keys;
}

}  // namespace gpuwhy::cli
