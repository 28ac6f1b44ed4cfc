#pragma once

#include "cli/command.hpp"
#include "import/load.hpp"
#include "model/select.hpp"

namespace gpuwhy::cli {

/// The flags that choose a part of a recording. `end` names the one for its end, where `--to` means something else.
void declare_part(Options& options, Part& part, const std::string& end = "--to");

/// Loads files for a command: takes the flags that describe them, and shows progress on a terminal.
class Loader {
 public:
  void declare(Options& options);
  Opened open(const std::string& path) const;
  Recording load(const std::string& path) const { return whole(open(path)); }
  const LoadOptions& options() const { return options_; }

 private:
  LoadOptions options_;
};

}  // namespace gpuwhy::cli
