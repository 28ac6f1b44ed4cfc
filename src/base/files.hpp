// Creating files without harm to those that exist, or that another gpuwhy is writing.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/os.hpp"

namespace gpuwhy {

/// As `open` with `flags`, for writing. A regular file can also be read back through it.
Fd open_for_writing(const std::string& path, int flags = 0, mode_t mode = 0666);

/// Locks a regular file for as long as it is open. False where another process holds the lock. Not every shared file
/// system has locks.
bool claim(const Fd& file);

/// The same, with an `Error` in place of false.
void claim_or_throw(const Fd& file, const std::string& path);

/// "a.txt" for 1, "a-2.txt" for 2, and so on.
std::string numbered(const std::string& path, int number);

struct NewFile {
  Fd fd;
  std::string path;
};

/// Creates and claims the first of `wanted`'s numbered names that is free. Nothing leaves the reason in errno.
std::optional<NewFile> create_numbered(const std::string& wanted, mode_t mode);

/// The same for `name` in $TMPDIR or else /tmp, where only the user may read it.
std::optional<NewFile> create_temporary(const std::string& name);

}  // namespace gpuwhy
