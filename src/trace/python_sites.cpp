#include "trace/python_sites.hpp"

#include <dlfcn.h>

#include <bit>
#include <string>

#include "trace/hash.hpp"
#include "trace/library.hpp"
#include "trace/outbox.hpp"
#include "trace/python_objects.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

template <class Value = uintptr_t>
Value field(uintptr_t object, size_t offset) {
  return *pointer_to<const Value>(object + offset);
}

struct Text {
  std::string_view units;
  uint32_t width = 1;
};

Text text_of(uintptr_t object, const wire::PythonOffsets& at) {
  const auto form = cpython::string_form(pointer_to<const char>(object), at.minor, at.ascii_size);
  if (!form) return {};
  return {{pointer_to<const char>(object + form->offset), form->bytes}, form->width};
}

std::string_view bytes_of(uintptr_t object) {
  return {pointer_to<const char>(object + cpython::kBytesData), field(object, cpython::kObjectLength)};
}

}  // namespace

PythonSites::PythonSites(const wire::PythonOffsets& offsets) : at_(offsets) {
  if (offsets.minor == 0) return;
  const char* finalizing = offsets.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing";
  is_finalizing_ = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, finalizing));
  code_type_ = reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, "PyCode_Type"));
  if (is_finalizing_ != nullptr && code_type_ != 0)
    thread_state_ = reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"));
}

// An interpreter that finalizes frees the frames of its daemon threads under them.
uintptr_t PythonSites::innermost_frame() const {
  if (thread_state_ == nullptr || is_finalizing_() != 0) return 0;
  const auto state = reinterpret_cast<uintptr_t>(thread_state_());
  const uintptr_t frame = state != 0 ? field(state, at_.thread_frame) : 0;
  return frame != 0 && at_.cframe_frame != wire::kAbsent ? field(frame, at_.cframe_frame) : frame;
}

template <class Visit>
void PythonSites::walk(uintptr_t frame, const Visit& visit) const {
  for (size_t depth = 0; frame != 0 && depth < cpython::kDeepestStack;
       ++depth, frame = field(frame, at_.frame_previous)) {
    if (at_.frame_owner != wire::kAbsent && field<uint8_t>(frame, at_.frame_owner) >= cpython::kFirstInternalOwner)
      continue;
    const uintptr_t code = field(frame, at_.frame_code) & ~cpython::kReferenceTag;
    if (code == 0 || field(code, cpython::kObjectType) != code_type_) continue;
    visit(frame, code,
          at_.minor == 10
              ? field<int32_t>(frame, at_.frame_instruction)
              : static_cast<int32_t>(field(frame, at_.frame_instruction) - code - at_.code_instructions) / 2);
  }
}

// A code object's address can be reused, so what it points to counts as well. Code that is compiled, run once and
// freed, as each statement of a notebook's cell is, gets all the same addresses again, and is told by its contents.
uint64_t PythonSites::identity_of(uintptr_t code) const {
  const uintptr_t file = field(code, at_.code_file);
  const uintptr_t name = field(code, at_.code_name);
  const uintptr_t lines = field(code, at_.code_lines);
  const uint64_t addresses = code + std::rotl(file, 13) + std::rotl(name, 29) + std::rotl(lines, 43);
  if (field<char>(name, at_.ascii_size) != '<') return addresses;
  constexpr size_t kCompared = 64;
  const std::string_view path = text_of(file, at_).units;
  const std::hash<std::string_view> hash;
  return mix(mix(addresses + field<uint32_t>(code, at_.code_first_line), hash(bytes_of(lines).substr(0, kCompared))),
             hash(path.substr(path.size() - std::min(path.size(), kCompared))));
}

uint32_t PythonSites::number_of(uintptr_t code) {
  const auto [entry, added] = codes_.try_emplace(identity_of(code), static_cast<uint32_t>(codes_.size()));
  if (!added) return entry->second;
  const Text file = text_of(field(code, at_.code_file), at_);
  const Text name = text_of(field(code, at_.code_name), at_);
  the<Outbox>().post(
      wire::Code{entry->second, field<int32_t>(code, at_.code_first_line), static_cast<uint32_t>(file.units.size()),
                 file.width, static_cast<uint32_t>(name.units.size()), name.width},
      std::string(file.units).append(name.units).append(bytes_of(field(code, at_.code_lines))));
  return entry->second;
}

std::span<uintptr_t> PythonSites::receivers(std::string_view file, std::string_view method,
                                            std::span<uintptr_t> room) const {
  size_t count = 0;
  walk(innermost_frame(), [&](uintptr_t frame, uintptr_t code, int32_t) {
    if (count == room.size() || text_of(field(code, at_.code_name), at_).units != method) return;
    if (text_of(field(code, at_.code_file), at_).units.find(file) == std::string_view::npos) return;
    if (const uintptr_t self = field(frame, at_.frame_locals) & ~cpython::kReferenceTag; self != 0)
      room[count++] = self;
  });
  return room.first(count);
}

std::optional<uint32_t> PythonSites::find(uint32_t& count) {
  const uintptr_t innermost = innermost_frame();
  uint64_t hash = 0;
  walk(innermost, [&](uintptr_t, uintptr_t code, int32_t instruction) {
    hash = mix(hash, identity_of(code) + (static_cast<uint64_t>(instruction) << 48U));
  });
  if (hash == 0) return std::nullopt;
  if (const auto known = sites_.find(hash); known != sites_.end()) return known->second;
  if (count >= wire::kMostSites) return 0;

  std::string frames;
  walk(innermost, [&](uintptr_t, uintptr_t code, int32_t instruction) {
    const wire::PythonSite::Frame frame{number_of(code), instruction};
    frames.append(reinterpret_cast<const char*>(&frame), sizeof frame);
  });
  the<Outbox>().post(wire::PythonSite{++count}, frames);
  return sites_[hash] = count;
}

}  // namespace gpuwhy::trace
