#include "record/command_line.hpp"

#include <cctype>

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

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-'; }

bool looks_like_a_key(std::string_view word) {
  constexpr size_t kShortestKey = 20;
  return word.size() >= kShortestKey &&
         starts_with_any(word, {"hf_", "sk-", "ghp_", "github_pat_", "AKIA", "xox", "eyJ"});
}

/// Where a secret lies in the text that follows a word. Empty for none.
struct Span {
  size_t start = 0;
  size_t end = 0;
};

size_t end_at(std::string_view text, std::string_view stops, size_t from) {
  return std::min(text.find_first_of(stops, from), text.size());
}

/// As in `name=value`, `"name": "value"` and `--name value`. In code, only a literal can be a secret.
Span value_of(std::string_view name, std::string_view rest, bool is_code) {
  const size_t sign = rest.find_first_not_of("\"' ");
  if (sign == std::string_view::npos) return {};
  const bool assigned = rest[sign] == '=' || rest[sign] == ':';
  if (!assigned && !(name.starts_with('-') && rest.starts_with(' '))) return {};
  const size_t start = rest.find_first_not_of(' ', assigned ? sign + 1 : 0);
  if (start == std::string_view::npos || rest.substr(start).starts_with("--")) return {};
  if (rest[start] == '"' || rest[start] == '\'') return {start + 1, end_at(rest, rest.substr(start, 1), start + 1)};
  if (is_code) return {};
  return {start, end_at(rest, contains(lower_case(name), "authorization") ? "\"'\n" : " \t\n\"'&;", start)};
}

/// As in `scheme://user:password@host`.
Span login_of(std::string_view rest) {
  constexpr std::string_view kSlashes = "://";
  if (!rest.starts_with(kSlashes)) return {};
  const size_t at = rest.substr(0, end_at(rest, "/ ", kSlashes.size())).rfind('@');
  return at == std::string_view::npos ? Span() : Span{kSlashes.size(), at};
}

std::string masked_text(std::string_view rest, bool is_code) {
  std::string text;
  while (!rest.empty()) {
    const auto length = static_cast<size_t>(std::ranges::find_if_not(rest, is_name_character) - rest.begin());
    const std::string_view word = rest.substr(0, std::max<size_t>(length, 1));
    rest.remove_prefix(word.size());
    const bool literal = !is_code || text.ends_with('"') || text.ends_with('\'');
    if (literal && looks_like_a_key(word) && !rest.starts_with(".py") && !text.ends_with('/')) {
      text += kMask;
      if (word.starts_with("eyJ"))
        rest.remove_prefix(end_at(rest, " \t\n\"'&;", 0));  // A JSON web token has three parts.
      continue;
    }
    text += word;
    const Span secret = names_a_secret(word) ? value_of(word, rest, is_code) : login_of(rest);
    if (secret.start >= secret.end) continue;
    text.append(rest.substr(0, secret.start)).append(kMask);
    rest.remove_prefix(secret.end);
  }
  return text;
}

/// An argument can be one setting, whose value may hold anything, or a whole script for a shell.
std::string masked(std::string_view argument) {
  const std::string_view name = argument.substr(0, argument.find('='));
  if (name != argument && std::ranges::all_of(name, is_name_character) && names_a_secret(name)) {
    return std::string(name).append("=").append(kMask);
  }
  return masked_text(argument, false);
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
    hide = argument.starts_with('-') && argument.find_first_of("= ") == std::string::npos && names_a_secret(argument);
  }
  return shorten(valid_utf8(line), kLongestCommand);
}

std::string recorded_source(std::string_view line) { return masked_text(line, true); }

}  // namespace gpuwhy
