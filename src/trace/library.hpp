// The libraries that are loaded in this process, and the ways of redirecting calls into one. All change only
// pointers, never code.
#pragma once

#include <link.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy::trace {

class Library {
 public:
  /// The program itself comes first, with an empty path.
  static std::vector<Library> all();
  static std::optional<Library> holding(const void* address);

  static std::optional<Library> named(std::string_view ending);

  /// Its handle, or null. It waits for another thread that is still loading it, and keeps it from being unloaded.
  void* pin() const;

  const std::string& path() const { return path_; }

  /// Whether `address` lies in a segment with the ELF flag `flag`. What the loader has made read-only is not PF_W.
  bool holds(uintptr_t address, uint32_t flag = PF_R) const;

  /// Whether it is linked against a library whose name starts with `prefix`.
  bool needs(std::string_view prefix) const;

  struct Function {
    const char* name;
    uintptr_t address;
    ElfW(Sym) * symbol;
  };
  std::vector<Function> exported_functions() const;

  /// Makes later look-ups of `function`, by `dlsym` or by the loader, find `replacement`.
  void redirect(const Function& function, uintptr_t replacement) const;

  /// Makes its own calls of another library's `function` go to `replacement`. It must be pinned.
  void replace_import(std::string_view function, uintptr_t replacement) const;

  /// Changes the pointers that earlier look-ups have left in its static data: its GOT, and its own variables.
  void replace_pointers(const std::map<uintptr_t, uintptr_t>& replacements) const;

  /// The words of its segments of data, but for very large ones. Some have since been made read-only.
  std::vector<std::span<uintptr_t>> static_data() const;

 private:
  explicit Library(const dl_phdr_info& info)
      : path_(info.dlpi_name), base_(info.dlpi_addr), headers_(info.dlpi_phdr, info.dlpi_phnum) {}

  int protection_of(uintptr_t address) const;
  std::span<const ElfW(Dyn)> dynamic_entries() const;
  uintptr_t table(ElfW(Sxword) tag) const;
  size_t size_of(ElfW(Sxword) tag) const;
  size_t symbol_count() const;
  void store(uintptr_t address, uintptr_t value) const;

  std::string path_;
  uintptr_t base_;
  std::span<const ElfW(Phdr)> headers_;
};

template <class Value>
Value* pointer_to(uintptr_t address) {
  return reinterpret_cast<Value*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace gpuwhy::trace
