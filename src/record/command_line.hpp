// A command line as a recording may hold it. Any value can be a secret, and no list of signs finds them all, so this
// keeps only what is known to be none: the program, the names of flags, numbers, and the paths of files that exist.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace gpuwhy {

/// The arguments of process `pid` as one line that a shell would take. `keep_values` masks only those values that show
/// signs of a secret.
std::string recorded_command(const std::vector<std::string>& arguments, pid_t pid, bool keep_values);

}  // namespace gpuwhy
