// What every supported CPython lays out alike, for the tracer inside the program and the recorder outside.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

namespace gpuwhy::cpython {

constexpr size_t kObjectType = 8;
constexpr size_t kObjectLength = 16;
constexpr size_t kTypeName = 24;
constexpr size_t kBytesData = 32;
constexpr uint8_t kFirstInternalOwner = 3;  ///< From 3.12, the interpreter's own entry frames.
constexpr uintptr_t kReferenceTag = 3;      ///< From 3.14, the low bits of a frame's references.
constexpr size_t kDeepestStack = 256;

/// Inside the program only.
inline const char* type_name(const void* object) {
  const char* type = nullptr;
  const char* name = nullptr;
  std::memcpy(static_cast<void*>(&type), static_cast<const char*>(object) + kObjectType, sizeof type);
  std::memcpy(static_cast<void*>(&name), type + kTypeName, sizeof name);
  return name;
}

/// Where the code units of a `str` lie.
struct StringForm {
  size_t offset;
  size_t bytes;
  uint32_t width;
};

constexpr size_t kStringHeader = 40;

/// From the first `kStringHeader` bytes of the object. Nothing for one that no name of a file or function would be.
inline std::optional<StringForm> string_form(const char* header, uint32_t minor, size_t ascii_size) {
  constexpr size_t kState = 32;
  constexpr size_t kLongest = 4096;
  size_t length = 0;
  std::memcpy(&length, header + kObjectLength, sizeof length);
  const auto state = static_cast<uint8_t>(header[kState]);
  const uint32_t width = state >> 2U & 7U;
  const bool compact = (state & 32U) != 0;
  const bool ascii = (state & 64U) != 0;
  if (!compact || length > kLongest || (width != 1 && width != 2 && width != 4)) return std::nullopt;
  return StringForm{ascii_size + (ascii ? 0 : minor < 12 ? 24 : 16), length * width, width};
}

}  // namespace gpuwhy::cpython
