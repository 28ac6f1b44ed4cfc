// Choosing and creating the file that a program is recorded to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os.hpp"
#include "record/recording_file.hpp"

namespace gpuwhy::cli {

struct OutputFile {
  Fd fd;
  std::string path;
  bool existed = false;  ///< It is emptied only once the program has started, so that a mistyped command costs nothing.
};

/// `pattern` may hold %j, %h, %r, %p and %q{NAME}; with none, the file is named after `command`. With a pattern or
/// under a launcher, a name that is taken gets a number. Throws `Error`.
OutputFile create_output(const std::optional<std::string>& pattern, const std::vector<std::string>& command,
                         bool overwrite);

/// `asked` where the finished file is still there. Otherwise says where it is, and gives that.
std::string final_path(const RecordingFile& file, const std::string& asked);

}  // namespace gpuwhy::cli
