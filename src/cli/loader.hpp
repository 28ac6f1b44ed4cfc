#pragma once

#include "cli/command.hpp"
#include "import/load.hpp"

namespace gpuwhy::cli {

/// Loads files for a command: takes the flags that describe them, and shows progress on a terminal.
class Loader {
 public:
  void declare(Options& options);
  Recording load(const std::string& path) const;

 private:
  LoadOptions options_;
};

}  // namespace gpuwhy::cli
