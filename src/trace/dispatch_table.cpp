#include "trace/dispatch_table.hpp"

#include <cstring>
#include <string_view>

namespace gpuwhy::trace {

// On x86-64 a stub first tests whether the driver has shut down, with `cmpl $0x321cba00, state(%rip)`. It may copy
// arguments, and then has `call *slot(%rip)` or `jmp *slot(%rip)`: within 70 bytes in drivers 575, 580 and 595.
uintptr_t* dispatch_slot([[maybe_unused]] const Library& driver, [[maybe_unused]] uintptr_t function) {
#ifdef __x86_64__
  using namespace std::string_view_literals;
  constexpr size_t kLongestStub = 96;
  constexpr size_t kCallSize = 6;
  if (!driver.holds(function, PF_X) || !driver.holds(function + kLongestStub, PF_X)) return nullptr;
  const std::string_view code(pointer_to<const char>(function), kLongestStub);
  const size_t test = code.substr(0, 32).find("\x00\xba\x1c\x32"sv);
  if (test == std::string_view::npos || test < 6 || code.substr(test - 6, 2) != "\x81\x3d") return nullptr;

  for (size_t at = test + 4; at + kCallSize <= code.size(); ++at) {
    if (code.substr(at, 2) != "\xff\x15" && code.substr(at, 2) != "\xff\x25") continue;
    int32_t distance = 0;
    std::memcpy(&distance, &code[at + 2], sizeof distance);
    const uintptr_t slot = function + at + kCallSize + static_cast<uintptr_t>(intptr_t{distance});
    if (slot % sizeof slot == 0 && driver.holds(slot, PF_W) && driver.holds(*pointer_to<uintptr_t>(slot), PF_X))
      return pointer_to<uintptr_t>(slot);
  }
#endif
  return nullptr;
}

// In drivers 575, 580 and 595 the function is followed by its first argument, and by the 32-bit counter of a sequence
// lock, which each subscription raises by 2.
uintptr_t* callback_slot(const Library& driver, const Library& cupti) {
  constexpr uint32_t kHighestSequence = 1U << 16U;
  std::vector<uintptr_t*> found;
  for (const std::span<uintptr_t> words : driver.static_data()) {
    for (size_t at = 0; at + 2 < words.size(); ++at) {
      const auto sequence = static_cast<uint32_t>(words[at + 2]);
      if (sequence == 0 || sequence % 2 != 0 || sequence > kHighestSequence || words[at + 1] == 0) continue;
      if (cupti.holds(words[at], PF_X) && !cupti.holds(words[at + 1], PF_X)) found.push_back(&words[at]);
    }
  }
  return found.size() == 1 && driver.holds(reinterpret_cast<uintptr_t>(found[0]), PF_W) ? found[0] : nullptr;
}

}  // namespace gpuwhy::trace
