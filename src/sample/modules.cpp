#include "sample/modules.hpp"

#include <gelf.h>

#include <memory>

#include "base/os.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

Address first_load_address(Elf* elf) {
  size_t count = 0;
  elf_getphdrnum(elf, &count);
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr segment{};
    if (gelf_getphdr(elf, static_cast<int>(i), &segment) != nullptr && segment.p_type == PT_LOAD) {
      return segment.p_vaddr - segment.p_offset;
    }
  }
  return 0;
}

}  // namespace

std::vector<Mapping> parse_mappings(std::string_view maps) {
  std::vector<Mapping> mappings;
  for (const std::string_view line : split(maps, "\n")) {
    const auto words = split(line, " ");  // start-end permissions offset device inode path
    const auto bounds = split(words.size() >= 5 ? words[0] : "", "-");
    if (bounds.size() != 2) continue;
    mappings.push_back(
        {std::string(words.size() > 5 ? line.substr(static_cast<size_t>(words[5].data() - line.data())) : ""),
         parse_integer<Address>(bounds[0], 16).value_or(0), parse_integer<Address>(bounds[1], 16).value_or(0),
         contains(words[1], "x")});
  }
  return mappings;
}

std::vector<Module> parse_modules(std::string_view maps) {
  std::vector<Module> modules;
  bool has_code = true;
  for (const Mapping& mapping : parse_mappings(maps)) {
    const std::string& path = mapping.path;
    if ((!path.starts_with('/') && path != "[vdso]") || (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")))
      continue;
    if (modules.empty() || modules.back().path != path) {
      if (!has_code) modules.pop_back();
      modules.push_back({path, mapping.start});
      has_code = false;
    }
    modules.back().end = mapping.end;
    has_code |= mapping.has_code;
  }
  if (!has_code) modules.pop_back();
  return modules;
}

std::map<std::string, Address> find_symbols(const std::string& root, const Module& module,
                                            const std::vector<std::string_view>& names) {
  elf_version(EV_CURRENT);
  const Fd fd = open_for_reading(root + module.path);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(fd ? elf_begin(fd.get(), ELF_C_READ_MMAP, nullptr) : nullptr, elf_end);
  std::map<std::string, Address> found;
  if (!elf) return found;
  const Address bias = module.start - first_load_address(elf.get());
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym symbol{};
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
      if (name != nullptr && symbol.st_shndx != SHN_UNDEF && std::ranges::find(names, name) != names.end()) {
        found[name] = bias + symbol.st_value;
      }
    }
  }
  return found;
}

}  // namespace gpuwhy
