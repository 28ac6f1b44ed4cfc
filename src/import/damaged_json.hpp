// Kineto prints its JSON with format strings and no JSON library. A value that it did not expect therefore breaks the
// syntax: an empty one leaves `"key": ,`, and a quote in a name is not escaped. Its keys are always well formed, so the
// rest of such an event can still be found by them.
#pragma once

#include <string>
#include <string_view>

namespace gpuwhy::chrome {

/// The length of the event that `text` starts with, judged by where the next one starts and not by its brackets.
/// `npos` where `text` holds no next event.
size_t length_until_next_event(std::string_view text);

/// Valid JSON with the fields of a damaged object. A broken string is escaped, and any other broken value is null.
/// The only object that it nests is `args`. Empty where `object` is several events that cannot be told apart.
std::string repaired(std::string_view object);

}  // namespace gpuwhy::chrome
