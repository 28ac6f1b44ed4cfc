#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

namespace gpuwhy::cli {

/// The whole terminal, until it is destroyed. It uses only escape codes that every terminal since xterm has, so an
/// installation needs no terminfo.
class Screen {
 public:
  /// Whether standard output is a terminal that can do this, and ours to take.
  static bool is_available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  struct Size {
    size_t columns;
    size_t rows;
  };
  static Size size();

  /// Writes the lines that differ from the last ones.
  void show(std::string_view text);

  /// Has the next `show` write everything, as it must after a resize.
  void invalidate() { shown_.clear(); }

  /// Readable when a key is pressed; -1 where there is no keyboard.
  int keyboard() const;

  /// Each is a character or an arrow: "up", "down", "left", "right".
  std::vector<std::string> read_keys();

 private:
  std::optional<termios> modes_;
  bool hung_up_ = false;
  std::vector<std::string> shown_;
};

}  // namespace gpuwhy::cli
