#include "record/command_line.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

constexpr std::string_view kMask = "***";
constexpr size_t kLongestCommand = 4096;

bool names_a_secret(std::string_view name) {
  const std::string lower = lower_case(name);
  return contains_any(lower, {"password", "passwd", "secret", "credential", "authorization"}) ||
         lower.ends_with("token") || lower.ends_with("key");
}

std::string masked(std::string_view argument) {
  constexpr size_t kShortestKey = 20;
  const size_t equals = argument.find('=');
  if (equals != std::string_view::npos && names_a_secret(argument.substr(0, equals))) {
    return std::string(argument.substr(0, equals + 1)).append(kMask);
  }
  const bool is_key = starts_with_any(argument, {"hf_", "sk-", "ghp_", "github_pat_", "AKIA", "xox", "eyJ"});
  if (is_key && argument.size() >= kShortestKey && !argument.ends_with(".py")) return std::string(kMask);

  // scheme://user:password@host
  const size_t scheme = argument.find("://");
  const size_t at = argument.find('@', scheme);
  if (scheme != std::string_view::npos && at < argument.find('/', scheme + 3)) {
    return std::string(argument.substr(0, scheme + 3)).append(kMask).append(argument.substr(at));
  }
  return std::string(argument);
}

std::string quoted(const std::string& argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n'\"\\$&|;<>()`") == std::string::npos) return argument;
  std::string text = "'";
  for (const char c : argument) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

}  // namespace

std::string recorded_command(const std::vector<std::string>& arguments) {
  std::string line;
  bool hide = false;
  for (const std::string& argument : arguments) {
    if (!line.empty()) line += ' ';
    line += hide && !argument.starts_with("--") ? std::string(kMask) : quoted(masked(argument));
    hide = argument.starts_with('-') && !contains(argument, "=") && names_a_secret(argument);
  }
  return shorten(valid_utf8(line), kLongestCommand);
}

}  // namespace gpuwhy
