// libdw unwinds by the DWARF call frame information in .eh_frame, and its callbacks read a copy of the stack in place
// of a process. A running thread's snapshot has all its registers. A blocked thread's comes from /proc and has only the
// program counter and the stack pointer, so where a frame needs the frame pointer, candidates from the stack are tried
// until one unwinds to the thread's entry point.
#include "record/unwinder.hpp"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/text.hpp"
#include "sample/modules.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kDeepestStack = 128;
constexpr pid_t kAnyThread = 1;

#ifdef __aarch64__
constexpr int kStackPointer = 31;
constexpr int kFramePointer = 29;
#else
constexpr int kStackPointer = 7;
constexpr int kFramePointer = 6;
#endif

constexpr int kMostFramePointerGuesses = 64;

int find_elf(Dwfl_Module*, void**, const char* name, Dwarf_Addr, char** file_name, Elf** elf) {
  if (std::string_view(name) != "[vdso]") {
    const int fd = open(name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) *file_name = strdup(name);
    return fd;
  }
  // The vdso has no file, but the kernel gives every process the same one.
  static std::string image = [] {
    const auto* header =
        reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));  // NOLINT(performance-no-int-to-ptr)
    return header == nullptr ? std::string()
                             : std::string(reinterpret_cast<const char*>(header),
                                           header->e_shoff + (size_t{header->e_shnum} * header->e_shentsize));
  }();
  *elf = elf_memory(image.data(), image.size());
  return -1;
}

/// Only what the file itself holds: libdw's own search may ask a debuginfod server, and take minutes.
int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word, char**) {
  return -1;
}

constexpr Dwfl_Callbacks kCallbacks{.find_elf = find_elf, .find_debuginfo = find_no_debug_file};

const Unwinder::Attempt& attempt_in(void* argument) { return *static_cast<const Unwinder::Attempt*>(argument); }

constexpr Dwfl_Thread_Callbacks kThreadCallbacks{
    .next_thread = [](Dwfl*, void*, void**) -> pid_t { return 0; },
    .get_thread =
        [](Dwfl*, pid_t, void* argument, void** thread_argument) {
          *thread_argument = argument;
          return true;
        },
    .memory_read =
        [](Dwfl*, Dwarf_Addr address, Dwarf_Word* value, void* argument) {
          const StackSnapshot& snapshot = *attempt_in(argument).snapshot;
          const Address offset = address - snapshot.sp;
          if (offset >= snapshot.bytes.size() || offset + sizeof *value > snapshot.bytes.size()) return false;
          std::memcpy(value, &snapshot.bytes[offset], sizeof *value);
          return true;
        },
    .set_initial_registers =
        [](Dwfl_Thread* thread, void* argument) {
          const StackSnapshot& snapshot = *attempt_in(argument).snapshot;
          dwfl_thread_state_register_pc(thread, snapshot.pc);
          if (const Address guess = attempt_in(argument).frame_pointer; guess != 0)
            dwfl_thread_state_registers(thread, kFramePointer, 1, &guess);
          if (snapshot.registers.empty()) return dwfl_thread_state_registers(thread, kStackPointer, 1, &snapshot.sp);
          return dwfl_thread_state_registers(thread, 0, static_cast<unsigned>(snapshot.registers.size()),
                                             snapshot.registers.data());
        }};

struct UnwindRule {
  bool needs_frame_pointer = false;
  bool outermost = false;  ///< The entry point of a program or thread.
};

UnwindRule rule_at(Dwfl* dwfl, Address address) {
  Dwarf_Addr bias = 0;
  Dwarf_CFI* table = dwfl_module_eh_cfi(dwfl_addrmodule(dwfl, address), &bias);
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(table, address - bias, &found) != 0) return {};
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);

  UnwindRule rule;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  rule.needs_frame_pointer = dwarf_frame_cfa(found, &operations, &count) == 0 && count == 1 &&
                             operations->atom == DW_OP_bregx && operations->number == kFramePointer;
  std::array<Dwarf_Op, 3> storage{};
  const int return_address = dwarf_frame_info(found, nullptr, nullptr, nullptr);
  rule.outermost = dwarf_frame_register(found, return_address, storage.data(), &operations, &count) == 0 &&
                   count == 0 && operations == storage.data();  // How libdw says "undefined".
  return rule;
}

/// Clang writes no table of address ranges, and older libdw needs one.
Dwarf_Die* unit_holding(Dwfl_Module* module, Address address, Dwarf_Addr& bias) {
  if (Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
      unit != nullptr && dwarf_haspc(unit, address - bias) > 0) {
    return unit;
  }
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  }
  return nullptr;
}

const char* text_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute{};
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
  return value;
}

std::string source_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  return (std::filesystem::path(folder != nullptr ? folder : "") / file).lexically_normal();
}

std::string function_name(const char* symbol) {
  if (symbol == nullptr) return {};
  const std::string_view name = symbol;
  return bare_function_name(demangle(name.substr(0, name.find_first_of(".@"))));  // Drops ".cold", "@GLIBC_2.17".
}

/// The inlined calls that hold `pc` below `scope`, outermost first.
void collect_inlined(Dwarf_Die* scope, Dwarf_Addr pc, std::vector<Dwarf_Die>& calls) {
  const size_t outer = calls.size();
  Dwarf_Die child{};
  for (int status = dwarf_child(scope, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool holds = dwarf_haspc(&child, pc) > 0;
    if (holds && tag == DW_TAG_inlined_subroutine) calls.push_back(child);
    // A lambda's code lies in a class, inside a function whose own addresses do not cover it.
    const bool may_hold = tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_structure_type ||
                          tag == DW_TAG_class_type || tag == DW_TAG_lexical_block;
    if (holds || may_hold) collect_inlined(&child, pc, calls);
    if (holds || calls.size() > outer) return;
  }
}

}  // namespace

Unwinder::Unwinder() : dwfl_(dwfl_begin(&kCallbacks), dwfl_end) {}
Unwinder::~Unwinder() = default;

void Unwinder::set_modules(std::string_view maps) {
  dwfl_report_begin(dwfl_.get());
  for (const Module& module : parse_modules(maps))
    dwfl_report_module(dwfl_.get(), module.path.c_str(), module.start, module.end);
  dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  attached_ = attached_ || dwfl_attach_state(dwfl_.get(), nullptr, kAnyThread, &kThreadCallbacks, &attempt_);
}

std::vector<Address> Unwinder::unwind(const StackSnapshot& snapshot) {
  if (!attached_) return {};
  std::vector<Address> plain = walk({&snapshot});
  if (!snapshot.registers.empty() || plain.empty() || !rule_at(dwfl_.get(), plain.back()).needs_frame_pointer)
    return plain;

  // /proc does not show a blocked thread's frame pointer. It points just below a return address, so try each such
  // place, and believe the first from which the stack unwinds to its very end.
  int guesses = 0;
  constexpr size_t kWord = sizeof(Address);
  for (size_t at = 0; at + (2 * kWord) <= snapshot.bytes.size() && guesses < kMostFramePointerGuesses; at += kWord) {
    Address word = 0;
    std::memcpy(&word, &snapshot.bytes[at + kWord], kWord);
    if ((snapshot.sp + at) % (2 * kWord) != 0 || dwfl_addrmodule(dwfl_.get(), word) == nullptr) continue;
    if (std::ranges::find(plain, word - 1) != plain.end()) continue;
    ++guesses;
    std::vector<Address> whole = walk({&snapshot, snapshot.sp + at});
    if (whole.size() > plain.size() && is_entry_point(whole.back())) return whole;
  }
  return plain;
}

bool Unwinder::is_entry_point(Address address) const { return rule_at(dwfl_.get(), address).outermost; }

std::vector<Address> Unwinder::walk(Attempt attempt) {
  std::vector<Address> addresses;
  attempt_ = attempt;
  const auto on_frame = [](Dwfl_Frame* frame, void* out) -> int {
    auto& found = *static_cast<std::vector<Address>*>(out);
    Dwarf_Addr pc = 0;
    bool interrupted = false;
    if (!dwfl_frame_pc(frame, &pc, &interrupted)) return DWARF_CB_ABORT;
    if (dwfl_addrmodule(dwfl_thread_dwfl(dwfl_frame_thread(frame)), pc) == nullptr) return DWARF_CB_ABORT;
    found.push_back(interrupted ? pc : pc - 1);  // A return address lies after its call.
    return found.size() < kDeepestStack ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  dwfl_getthread_frames(dwfl_.get(), kAnyThread, on_frame, &addresses);
  return addresses;
}

std::string_view Unwinder::module_of(Address address) const {
  const char* path = dwfl_module_info(dwfl_addrmodule(dwfl_.get(), address), nullptr, nullptr, nullptr, nullptr,
                                      nullptr, nullptr, nullptr);
  return path != nullptr ? path : "";
}

// libdw's own search reads every symbol each time, and libtorch has half a million.
const char* Unwinder::symbol_at(Dwfl_Module* module, Address address) {
  Dwarf_Addr base = 0;
  const char* path = dwfl_module_info(module, nullptr, &base, nullptr, nullptr, nullptr, nullptr, nullptr);
  const auto [known, added] = symbols_.try_emplace({path, base});
  std::vector<Symbol>& symbols = known->second;
  GElf_Sym symbol{};
  GElf_Addr start = 0;
  const auto read = [&](int index) {
    return dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
  };
  // Of several names for one function, a global one sorts last, and is found. A local one has its index negated.
  for (int index = added ? dwfl_module_getsymtab(module) - 1 : 0; index > 0; --index) {
    if (read(index) != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0)
      symbols.push_back({start, start + symbol.st_size, GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? -index : index});
  }
  if (added)
    std::ranges::stable_sort(symbols, {}, [](const Symbol& one) { return std::pair(one.start, one.index > 0); });

  // In a stripped library, the nearest exported symbol is not the function unless it covers the address.
  const auto after = std::ranges::upper_bound(symbols, address, {}, &Symbol::start);
  return after != symbols.begin() && address < (after - 1)->end ? read(std::abs((after - 1)->index)) : nullptr;
}

std::vector<NativeFrame> Unwinder::describe(Address address) {
  Dwfl_Module* module = dwfl_addrmodule(dwfl_.get(), address);
  if (module == nullptr) return {};
  NativeFrame frame{.module = dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)};
  std::vector<NativeFrame> frames;

  Dwarf_Addr bias = 0;
  if (Dwarf_Die* unit = unit_holding(module, address, bias)) {
    if (Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias)) {
      int number = 0;
      dwarf_lineno(line, &number);
      frame.file = source_path(unit, dwarf_linesrc(line, nullptr, nullptr));
      frame.line = static_cast<uint32_t>(number);
    }
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    std::vector<Dwarf_Die> calls;
    collect_inlined(unit, address - bias, calls);
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      const char* symbol = text_attribute(&*call, DW_AT_linkage_name);
      frame.function = function_name(symbol != nullptr ? symbol : text_attribute(&*call, DW_AT_name));
      frames.push_back(frame);
      frame.file = source_path(unit, dwarf_filesrc(files, number_attribute(&*call, DW_AT_call_file), nullptr, nullptr));
      frame.line = static_cast<uint32_t>(number_attribute(&*call, DW_AT_call_line));
    }
  }

  frame.function = function_name(symbol_at(module, address));
  frames.push_back(frame);
  return frames;
}

}  // namespace gpuwhy
