#include "record/secrets.hpp"

#include <vector>

#include "base/text.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return is_lower(c) || is_upper(c); }
bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
bool is_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }
bool is_quote(char c) { return c == '"' || c == '\''; }
bool is_identifier(char c) { return is_alphanumeric(c) || c == '_'; }
bool is_name(char c) { return is_identifier(c) || c == '-'; }

/// The symbols that generators of passwords add.
bool is_symbol(char c) { return contains("!@#$^&*+~", {&c, 1}); }

/// Of a key in base64, a UUID or a generated password.
bool is_in_word(char c) { return is_name(c) || is_symbol(c) || c == '/'; }

template <class Test>
std::string_view leading(std::string_view text, Test test) {
  return text.substr(0, static_cast<size_t>(std::ranges::find_if_not(text, test) - text.begin()));
}

size_t end_at(std::string_view text, std::string_view stops, size_t from = 0) {
  return std::min(text.find_first_of(stops, from), text.size());
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The words and numbers of a name: "GPT", "2", "LM" and "Head" for "GPT2LMHead".
std::vector<std::string_view> pieces_of(std::string_view name) {
  std::vector<std::string_view> pieces;
  while (!name.empty()) {
    size_t length = std::max(leading(name, is_digit).size(), leading(name, is_lower).size());
    if (const size_t capitals = leading(name, is_upper).size(); capitals > 0) {
      const size_t small = leading(name.substr(capitals), is_lower).size();
      length = small == 0 ? capitals : capitals > 1 ? capitals - 1 : 1 + small;
    }
    if (length > 0) pieces.push_back(name.substr(0, length));
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return pieces;
}

/// For characters with no separator among them. A person's words are longer, and have more vowels.
bool is_random_run(std::string_view run) {
  constexpr size_t kShortest = 10;
  constexpr size_t kShortestHex = 12;
  constexpr size_t kShortestByVowels = 16;
  constexpr size_t kLongerThanNames = 32;
  constexpr size_t kFewestPieces = 5;
  constexpr size_t kShortPiece = 3;  // The mean is about 2 in base 62.
  const auto letters = static_cast<size_t>(std::ranges::count_if(run, is_letter));
  if (run.size() < kShortest || (letters == 0 && run.size() < kShortestByVowels)) return false;
  if (run.size() >= kShortestHex && std::ranges::all_of(run, is_hex)) return true;
  const size_t pieces = pieces_of(run).size();
  if (pieces >= kFewestPieces && run.size() < pieces * kShortPiece) return true;
  if (run.size() >= kLongerThanNames && (std::ranges::any_of(run, is_digit) || run.size() < pieces * (kShortPiece + 1)))
    return true;
  if (std::ranges::any_of(run, is_symbol) && std::ranges::any_of(run, is_digit) && std::ranges::any_of(run, is_upper) &&
      std::ranges::any_of(run, is_lower))
    return true;
  // Of random letters 19% are vowels, and of English 38%.
  const auto vowels = std::ranges::count_if(run, [](char c) { return contains("aeiouAEIOU", {&c, 1}); });
  return run.size() >= kShortestByVowels && static_cast<size_t>(vowels) * 4 <= letters;
}

bool is_uuid(std::string_view word) {
  constexpr size_t kLength = 36;
  return word.size() == kLength && std::ranges::count_if(word, is_hex) == 32 && std::ranges::count(word, '-') == 4;
}

bool has_known_prefix(std::string_view word) {
  constexpr size_t kShortestKey = 20;
  const auto is_long = [](std::string_view part) { return part.size() >= kShortestKey - 4; };
  return word.size() >= kShortestKey &&
         (starts_with_any(word, {"sk-", "glpat-", "github_pat_", "AKIA", "ASIA", "AIza", "xox", "eyJ"}) ||
          (starts_with_any(word, {"hf_", "ghp_"}) && std::ranges::any_of(split(word, "_/"), is_long)));
}

/// Masks a text from left to right. Each rule looks at the front of `rest_`, and takes what it recognises.
class TextMasker {
 public:
  explicit TextMasker(std::string_view text) : rest_(text) {}

  std::string run() {
    while (!rest_.empty()) {
      if (!take_url_tail() && !take_login() && !take_random_word()) take_name();
    }
    return std::move(masked_);
  }

 private:
  void keep(size_t length) {
    masked_ += rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  void mask(size_t length) {
    if (length > 0) masked_ += kMask;
    rest_.remove_prefix(length);
  }

  bool follows(bool (*test)(char)) const { return !masked_.empty() && test(masked_.back()); }

  /// From "://" on: the login, and the query and fragment, which hold the signature of a signed URL.
  bool take_url_tail() {
    constexpr std::string_view kSlashes = "://";
    if (!rest_.starts_with(kSlashes)) return false;
    keep(kSlashes.size());
    std::string_view url = rest_.substr(0, end_at(rest_, " \t\n\"'"));
    // A password may hold a slash that nobody has escaped.
    const std::string_view authority = url.substr(0, url.find('/'));
    if (const size_t at = (contains(authority, ":") ? url : authority).rfind('@'); at != kNowhere) {
      mask(at);
      url.remove_prefix(at);
    }
    const size_t query = std::min(end_at(url, "?#") + 1, url.size());
    for (std::string_view path = url.substr(0, query); !path.empty();) {
      const std::string_view part = path.substr(0, std::max<size_t>(end_at(path, "/?#;"), 1));
      looks_random(part) || (contains(part, "=") && names_a_secret(part.substr(0, part.find('=')))) ? mask(part.size())
                                                                                                    : keep(part.size());
      path.remove_prefix(part.size());
    }
    mask(url.size() - query);
    return true;
  }

  /// As in `user:password@host`, and in curl's `-u user:password`.
  bool take_login() {
    if (follows(is_name)) return false;
    const size_t user = leading(rest_, is_name).size();
    if (user == 0 || !rest_.substr(user).starts_with(':') || rest_.substr(user).starts_with("://")) return false;
    const std::string_view word = rest_.substr(0, end_at(rest_, " \t\n\"'"));
    const bool announced = masked_.ends_with("-u ") || masked_.ends_with("--user ");
    if (!announced && !contains(word, "@")) return false;
    mask(announced ? word.size() : word.rfind('@'));
    return true;
  }

  bool take_random_word() {
    const std::string_view word = leading(rest_, is_in_word);
    if (follows(is_in_word) || !looks_random(word)) return false;
    // A JSON web token has three parts, and base64 may end in padding.
    mask(word.starts_with("eyJ") ? end_at(rest_, " \t\n\"'&;")
                                 : rest_.size() - skip(rest_.substr(word.size()), "=").size());
    return true;
  }

  /// With its value, if it names a secret: `name=value`, `"name": "value"`, `--name value` or `Bearer value`.
  void take_name() {
    const std::string_view name = leading(rest_, is_name);
    keep(std::max<size_t>(name.size(), 1));
    const bool is_scheme = name == "Bearer" || name == "Basic";
    if (!is_scheme && !names_a_secret(name)) return;
    const std::string_view sign = skip(rest_, "\"'\\ ");
    const bool assigned = (sign.starts_with('=') || sign.starts_with(':')) && !sign.starts_with("://");
    if (!assigned && !((is_scheme || name.starts_with('-')) && rest_.starts_with(' '))) return;
    const std::string_view value = skip(assigned ? sign.substr(1) : rest_, "\\ ");
    if (value.empty() || value.starts_with("--")) return;
    const bool quoted = is_quote(value[0]);
    keep(rest_.size() - value.size() + (quoted ? 1 : 0));
    const bool has_spaces = contains_any(lower_case(name), {"authorization", "cookie"});
    mask(end_at(rest_, quoted ? value.substr(0, 1) : has_spaces ? "\"'\n" : " \t\n\"';"));
  }

  std::string_view rest_;
  std::string masked_;
};

/// The length of the literal at the front, with its quotes. It may go on in the next line.
size_t literal_length(std::string_view code) {
  const std::string_view quotes = code.substr(0, starts_with_any(code, {R"(""")", "'''"}) ? 3 : 1);
  for (size_t at = quotes.size(); at < code.size(); at += code[at] == '\\' ? 2 : 1) {
    if (code.substr(at).starts_with(quotes)) return at + quotes.size();
  }
  return code.size();
}

/// Whether a literal is at the front, also one with a prefix such as Python's `b` or `f`.
bool begins_with_literal(std::string_view code) {
  constexpr size_t kLongestPrefix = 2;
  const size_t prefix = leading(code, is_alphanumeric).size();
  return prefix <= kLongestPrefix && prefix < code.size() && is_quote(code[prefix]);
}

/// Whether what follows a secret's name gives it a value with literals in it. `key = batch["x"]` gives none.
bool gives_literals(std::string_view name, std::string_view rest, bool name_is_quoted) {
  rest = skip(rest, name_is_quoted ? " ]" : " []");
  if (!name_is_quoted && rest.starts_with('(')) return true;
  const bool annotated = rest.starts_with(':') && !name_is_quoted && rest.find('=') < end_at(rest, ",)\"'");
  if (annotated) rest.remove_prefix(rest.find('='));
  // As in `getenv("API_KEY", "default")` and `["--password", "value"]`, but not in a list of columns.
  const bool takes_next = name_is_quoted && (name.starts_with('-') || std::ranges::none_of(name, is_lower));
  if (!starts_with_any(rest, {"=", ":", "!="}) && !(takes_next && rest.starts_with(','))) return false;
  rest = skip(rest.substr(1), "= ([{");
  return begins_with_literal(rest);
}

/// A password with no name stands after its user, as in `connect("db", "root", "letmein")`. A file's mode is shorter.
bool may_be_password(std::string_view before, std::string_view literal) {
  constexpr size_t kShortest = 6;  // With its quotes.
  before = trim(before);
  if (!before.ends_with(',') || literal.size() < kShortest || contains(literal, " ")) return false;
  before = trim(before.substr(0, before.size() - 1));
  return !before.empty() && is_quote(before.back());
}

}  // namespace

bool names_a_secret(std::string_view name) {
  const std::string lower = lower_case(name);
  if (contains_any(lower, {"password", "passwd", "passphrase", "passcode", "secret", "credential", "authorization",
                           "cookie", "signature"}))
    return true;
  std::vector<std::string_view> words = pieces_of(name);
  if (!words.empty() && is_digit(words.back()[0])) words.pop_back();
  const std::string last = words.empty() ? "" : lower_case(words.back());
  constexpr std::string_view kWords[] = {"auth", "authenticate", "creds", "jwt", "login", "otp",
                                         "pass", "pin",          "pw",    "sas", "sig"};
  return last.ends_with("token") || last.ends_with("key") || last.ends_with("pwd") ||
         std::ranges::count(kWords, last) > 0;
}

bool looks_random(std::string_view word) {
  if (has_known_prefix(word) || is_uuid(word)) return true;
  while (!word.empty()) {
    const std::string_view run = leading(word, [](char c) { return is_alphanumeric(c) || is_symbol(c); });
    if (is_random_run(run)) return true;
    word.remove_prefix(std::max<size_t>(run.size(), 1));
  }
  return false;
}

std::string masked_text(std::string_view text) { return TextMasker(text).run(); }

std::string masked_source(std::string_view line) {
  std::string masked;
  int depth = 0;
  std::string brackets;  // Those that are open.
  // While a secret's value lasts, the depth of brackets at which it began.
  std::optional<int> value_depth;
  while (!line.empty()) {
    const bool is_comment = line.starts_with('#') || line.starts_with("/*") ||
                            (line.starts_with("//") && (masked.empty() || trim(masked).ends_with(';')));
    if (is_comment) return masked + masked_text(line);
    const bool is_literal = is_quote(line[0]);
    const std::string_view token =
        line.substr(0, is_literal ? literal_length(line) : std::max<size_t>(leading(line, is_identifier).size(), 1));
    line.remove_prefix(token.size());
    if (!is_literal) {
      masked += token;
    } else if (value_depth ||
               (!brackets.ends_with('[') && !brackets.ends_with('{') && may_be_password(masked, token))) {
      masked.append(1, token[0]).append(kMask).append(1, token[0]);
    } else {
      masked += masked_text(token);
    }

    depth += contains("([{", token) ? 1 : contains(")]}", token) ? -1 : 0;
    if (contains("([{", token)) brackets += token;
    if (contains(")]}", token) && !brackets.empty()) brackets.pop_back();
    const bool ends_value = token == "," || token == ";" || token == ")" || token == "}";
    if (value_depth && ends_value && depth <= *value_depth) value_depth.reset();
    const std::string_view name = is_literal ? leading(token.substr(1), is_name) : token;
    if (value_depth || (is_literal && name.size() + 2 != token.size()) || !names_a_secret(name) ||
        !gives_literals(name, line, is_literal))
      continue;
    // The comma between a quoted name and its value does not end the value.
    const size_t separator = is_literal ? line.size() - skip(line, " ,").size() : 0;
    masked += line.substr(0, separator);
    line.remove_prefix(separator);
    value_depth = depth;
  }
  return masked;
}

}  // namespace gpuwhy
