#include "record/command_line.hpp"

#include <unistd.h>

#include <cctype>
#include <cmath>

#include "base/text.hpp"
#include "record/secrets.hpp"
#include "sample/procfs.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kLongestCommand = 4096;

/// Whether it is made of letters, digits and `others`, and by a person.
bool is_plain(std::string_view word, std::string_view others) {
  const auto fits = [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(others, {&c, 1});
  };
  return !word.empty() && std::ranges::all_of(word, fits) && !looks_random(word);
}

/// Of a flag or a setting, such as Hydra's `+model.lr`.
bool is_plain_name(std::string_view word) { return is_plain(word, "-_.+~"); }

bool is_lower_case(std::string_view word) {
  return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_") == std::string_view::npos;
}

/// One or several, as in "1e-4" and "0,1,2". A longer one than this is some account's or card's.
bool is_numbers(std::string_view value) {
  constexpr size_t kLongest = 12;
  const auto is_number = [](std::string_view word) {
    double number = 0;
    const char* const end = word.data() + word.size();
    return word.size() <= kLongest && std::from_chars(word.data(), end, number).ptr == end && std::isfinite(number);
  };
  return std::ranges::all_of(split(value, ","), is_number);
}

bool is_on_path(std::string_view program) {
  const std::string folders = environment("PATH");
  return is_plain(program, "-_.+") && std::ranges::any_of(split(folders, ":"), [&](std::string_view folder) {
           return access(std::string(folder).append("/").append(program).c_str(), X_OK) == 0;
         });
}

std::string quoted(const std::string& argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n'\"\\$&|;<>()`") == std::string::npos) return argument;
  std::string text = "'";
  for (const char c : argument) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

/// Takes a command's words in order, since a word's meaning depends on the one before.
class ArgumentMasker {
 public:
  ArgumentMasker(pid_t pid, bool keep_values) : pid_(pid), keep_values_(keep_values) {}

  /// The first word. A process that has retitled itself has all of its title there.
  std::string program(std::string_view word);
  std::string argument(std::string_view word);

 private:
  bool exists(std::string_view path) const;
  std::string value(std::string_view name, std::string_view given) const;
  std::string flag(std::string_view word);
  bool is_pythons_program(std::string_view flag, std::string_view word) const;

  pid_t pid_;
  bool keep_values_;
  std::string flag_;            ///< The word before, if it is a flag that may take a value.
  bool awaits_script_ = false;  ///< Python has been named, and what it runs has not.
};

// Another user's view of the files may be closed to us, so an absolute path is also tried in ours.
bool ArgumentMasker::exists(std::string_view path) const {
  const std::string own(path);
  const std::string theirs = proc_path(pid_, path.starts_with('/') ? "root" : "cwd/") + own;
  return access(theirs.c_str(), F_OK) == 0 || (path.starts_with('/') && access(own.c_str(), F_OK) == 0);
}

std::string ArgumentMasker::value(std::string_view name, std::string_view given) const {
  if (names_a_secret(name) && !given.empty()) return std::string(kMask);
  if (is_numbers(given) || exists(given)) return std::string(given);
  const bool is_login = (name == "-u" || name == "--user") && contains(given, ":");
  return keep_values_ && !is_login ? masked_text(given) : std::string(kMask);
}

std::string ArgumentMasker::flag(std::string_view word) {
  // One dash may lead a long name, or a letter with its value attached, as in `-j8` and in mysql's `-pPASSWORD`.
  constexpr size_t kShortName = 3;
  const bool is_long_name = is_lower_case(word) && !word.starts_with("-p");
  if (is_plain_name(word) && (word.starts_with("--") || word.size() == 2 || is_long_name ||
                              (word.size() <= kShortName && is_lower_case(word)))) {
    flag_ = word == "--" ? "" : word;
    return std::string(word);
  }
  const std::string_view letter = word.substr(0, 2);
  if (letter == "--" || !is_plain_name(letter)) return value({}, word);
  return std::string(letter) + (letter == "-p" ? std::string(kMask) : value(letter, word.substr(2)));
}

// It says what the process is, also where the file cannot be looked for.
bool ArgumentMasker::is_pythons_program(std::string_view flag, std::string_view word) const {
  return awaits_script_ && (flag == "-m" ? is_plain(word, "_.") : word.ends_with(".py") && is_plain(word, "-_./"));
}

std::string ArgumentMasker::argument(std::string_view word) {
  const std::string before = std::exchange(flag_, {});
  if (names_a_secret(before) && !(word.starts_with("--") && is_lower_case(word.substr(0, word.find('=')))))
    return std::string(kMask);
  if (is_pythons_program(before, word)) {
    awaits_script_ = false;
    return std::string(word);
  }
  // With nothing but `=` after it, a name would be base64 before its padding.
  const size_t sign = word.find('=');
  if (sign != std::string_view::npos && is_plain_name(word.substr(0, sign)) && !word.starts_with("-p") &&
      (word.starts_with("--") || word.find_first_not_of('=', sign) != std::string_view::npos))
    return std::string(word.substr(0, sign + 1)) + value(word.substr(0, sign), word.substr(sign + 1));
  if (word.starts_with('-') && !is_numbers(word)) return flag(word);
  awaits_script_ |= base_name(word).starts_with("python");
  // As after `env` or `nice`.
  return before.empty() && is_on_path(word) ? std::string(word) : value(before, word);
}

std::string ArgumentMasker::program(std::string_view word) {
  const std::vector<std::string_view> words = exists(word) ? std::vector{word} : split(word, " ");
  if (words.empty()) return {};
  awaits_script_ = base_name(words[0]).starts_with("python");
  std::string line = quoted(exists(words[0]) ? std::string(words[0]) : masked_text(words[0]));
  for (size_t i = 1; i < words.size() && line.size() < kLongestCommand; ++i) line += ' ' + quoted(argument(words[i]));
  return line;
}

}  // namespace

std::string recorded_command(const std::vector<std::string>& arguments, pid_t pid, bool keep_values) {
  if (arguments.empty()) return {};
  ArgumentMasker masker(pid, keep_values);
  std::string line = masker.program(arguments[0]);
  for (size_t i = 1; i < arguments.size() && line.size() < kLongestCommand; ++i)
    line += ' ' + quoted(masker.argument(std::string_view(arguments[i]).substr(0, 2 * kLongestCommand)));
  return shorten(valid_utf8(line), kLongestCommand);
}

}  // namespace gpuwhy
