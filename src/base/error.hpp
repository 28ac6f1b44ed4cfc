#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace gpuwhy {

/// A failure that the user can act on. Its message names the cause and is printed as it stands.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

/// "`what`: No such file or directory", from errno.
inline Error system_error(const std::string& what, int code = errno) { return Error{what + ": " + errno_text(code)}; }

}  // namespace gpuwhy
