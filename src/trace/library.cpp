#include "trace/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace gpuwhy::trace {
namespace {

/// A larger writable segment is GPU code or a program's arrays, and reading it would page it in.
constexpr size_t kLargestSearchedSegment = 64U << 20U;

uintptr_t page_of(uintptr_t address) { return address & ~(static_cast<uintptr_t>(getpagesize()) - 1); }

}  // namespace

std::vector<Library> Library::all() {
  std::vector<Library> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) noexcept {
        try {
          static_cast<std::vector<Library>*>(out)->push_back(Library(*info));
          return 0;
        } catch (const std::bad_alloc&) {  // Unwinding through the loader would leave its lock held.
          return 1;
        }
      },
      &libraries);
  return libraries;
}

std::optional<Library> Library::holding(const void* address) {
  for (Library& library : all()) {
    if (library.holds(reinterpret_cast<uintptr_t>(address))) return std::move(library);
  }
  return std::nullopt;
}

std::optional<Library> Library::named(std::string_view ending) {
  for (Library& library : all()) {
    if (library.path().ends_with(ending)) return std::move(library);
  }
  return std::nullopt;
}

void* Library::pin() const { return dlopen(path_.c_str(), RTLD_LAZY | RTLD_NOLOAD); }

int Library::protection_of(uintptr_t address) const {
  int protection = PROT_NONE;
  for (const auto& header : headers_) {
    const uintptr_t start = base_ + header.p_vaddr;
    if (header.p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(start + header.p_memsz))
      return PROT_READ;
    if (header.p_type != PT_LOAD || address - start >= header.p_memsz) continue;
    protection =
        PROT_READ | ((header.p_flags & PF_W) != 0 ? PROT_WRITE : 0) | ((header.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return protection;
}

bool Library::holds(uintptr_t address, uint32_t flag) const {
  return (protection_of(address) & (flag == PF_W ? PROT_WRITE : flag == PF_X ? PROT_EXEC : PROT_READ)) != 0;
}

std::span<const ElfW(Dyn)> Library::dynamic_entries() const {
  const auto header = std::ranges::find(headers_, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (header == headers_.end()) return {};
  const auto* entries = pointer_to<const ElfW(Dyn)>(base_ + header->p_vaddr);
  size_t count = 0;
  while (entries[count].d_tag != DT_NULL) ++count;
  return {entries, count};
}

// The loader adds the base to these entries, except where they are read-only.
uintptr_t Library::table(ElfW(Sxword) tag) const {
  for (const auto& entry : dynamic_entries()) {
    if (entry.d_tag == tag) return holds(entry.d_un.d_ptr) ? entry.d_un.d_ptr : base_ + entry.d_un.d_ptr;
  }
  return 0;
}

size_t Library::size_of(ElfW(Sxword) tag) const {
  const auto entries = dynamic_entries();
  const auto found = std::ranges::find(entries, tag, &ElfW(Dyn)::d_tag);
  return found != entries.end() ? found->d_un.d_val : 0;
}

bool Library::needs(std::string_view prefix) const {
  const auto* names = pointer_to<const char>(table(DT_STRTAB));
  return std::ranges::any_of(dynamic_entries(), [&](const auto& entry) {
    return entry.d_tag == DT_NEEDED && std::string_view(names + entry.d_un.d_val).starts_with(prefix);
  });
}

// Only the hash tables tell. GNU's has four words, a Bloom filter, buckets, and chains whose last entries are odd.
size_t Library::symbol_count() const {
  if (const auto* plain = pointer_to<const uint32_t>(table(DT_HASH))) return plain[1];
  const auto* gnu = pointer_to<const uint32_t>(table(DT_GNU_HASH));
  if (gnu == nullptr || gnu[0] == 0) return 0;
  const std::span buckets(gnu + 4 + (gnu[2] * sizeof(ElfW(Addr)) / sizeof(uint32_t)), gnu[0]);
  const uint32_t* chains = buckets.data() + buckets.size();
  uint32_t last = std::ranges::max(buckets);
  if (last < gnu[1]) return 0;
  while (chains[last - gnu[1]] % 2 == 0) ++last;
  return last + 1;
}

std::vector<Library::Function> Library::exported_functions() const {
  const auto* names = pointer_to<const char>(table(DT_STRTAB));
  std::vector<Function> functions;
  for (auto& symbol : std::span(pointer_to<ElfW(Sym)>(table(DT_SYMTAB)), symbol_count())) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
      functions.push_back({names + symbol.st_name, base_ + symbol.st_value, &symbol});
  }
  return functions;
}

void Library::store(uintptr_t address, uintptr_t value) const {
  const int protection = protection_of(address);
  const bool writable = (protection & PROT_WRITE) != 0;
  void* page = pointer_to<void>(page_of(address));
  if (!writable && mprotect(page, 1, protection | PROT_WRITE) != 0) return;
  std::atomic_ref(*pointer_to<uintptr_t>(address)).store(value);
  if (!writable) mprotect(page, 1, protection);
}

void Library::redirect(const Function& function, uintptr_t replacement) const {
  store(reinterpret_cast<uintptr_t>(&function.symbol->st_value), replacement - base_);
}

// A library that was built with no PLT has these slots among its other relocations, after the relative ones.
void Library::replace_import(std::string_view function, uintptr_t replacement) const {
  const auto* names = pointer_to<const char>(table(DT_STRTAB));
  const auto* symbols = pointer_to<const ElfW(Sym)>(table(DT_SYMTAB));
  const auto relocations = [&](ElfW(Sxword) start, ElfW(Sxword) size) {
    return std::span(pointer_to<const ElfW(Rela)>(table(start)), size_of(size) / sizeof(ElfW(Rela)));
  };
  for (const auto all :
       {relocations(DT_JMPREL, DT_PLTRELSZ), relocations(DT_RELA, DT_RELASZ).subspan(size_of(DT_RELACOUNT))}) {
    for (const auto& slot : all) {
      const auto& symbol = symbols[ELF64_R_SYM(slot.r_info)];
      if (symbol.st_shndx == SHN_UNDEF && names + symbol.st_name == function &&
          *pointer_to<const uintptr_t>(base_ + slot.r_offset) != replacement)
        store(base_ + slot.r_offset, replacement);
    }
  }
}

std::vector<std::span<uintptr_t>> Library::static_data() const {
  constexpr uintptr_t kWord = sizeof(uintptr_t);
  std::vector<std::span<uintptr_t>> segments;
  for (const auto& header : headers_) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_W) == 0 || header.p_memsz > kLargestSearchedSegment) continue;
    const uintptr_t start = base_ + header.p_vaddr;
    const uintptr_t first = (start + kWord - 1) / kWord;
    const uintptr_t end = (start + header.p_memsz) / kWord;
    if (first < end) segments.emplace_back(pointer_to<uintptr_t>(first * kWord), end - first);
  }
  return segments;
}

void Library::replace_pointers(const std::map<uintptr_t, uintptr_t>& replacements) const {
  if (replacements.empty()) return;
  const uintptr_t lowest = replacements.begin()->first;
  const uintptr_t highest = replacements.rbegin()->first;
  for (const std::span<uintptr_t> words : static_data()) {
    for (const uintptr_t& word : words) {
      if (word < lowest || word > highest) continue;
      if (const auto found = replacements.find(word); found != replacements.end())
        store(reinterpret_cast<uintptr_t>(&word), found->second);
    }
  }
}

}  // namespace gpuwhy::trace
