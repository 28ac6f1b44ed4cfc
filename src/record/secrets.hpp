// Finding secrets in text by their signs: the name that they are given, their place in a URL, or looking random.
#pragma once

#include <string>
#include <string_view>

namespace gpuwhy {

/// What stands in place of a secret.
constexpr std::string_view kMask = "***";

/// Whether a flag or a variable of that name holds one, as `--api-key` and `dbPassword` do, and `--max-tokens` does
/// not.
bool names_a_secret(std::string_view name);

/// Whether a generator is likelier to have made the word than a person.
bool looks_random(std::string_view word);

/// Text such as a URL, a connection string or a shell's script, with its secrets masked.
std::string masked_text(std::string_view text);

/// A line of Python or C++, with the secrets in its literals and comments masked.
std::string masked_source(std::string_view line);

}  // namespace gpuwhy
