#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "sample/memory.hpp"

struct Dwfl;
struct Dwfl_Module;

namespace gpuwhy {

/// A thread's registers and the top of its stack, at one instant.
struct StackSnapshot {
  Address pc = 0;
  Address sp = 0;
  std::vector<uint64_t> registers;  ///< By DWARF number. Empty for a blocked thread, which shows only `pc` and `sp`.
  std::string bytes;                ///< From `sp` up.
};

struct NativeFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string module;
};

/// Unwinds and names one process's native stacks with libdw, from the files on the disk. It needs no living process.
class Unwinder {
 public:
  Unwinder();
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  /// From the text of /proc/PID/maps. Addresses mean nothing before this, and may mean something else after it.
  void set_modules(std::string_view maps);

  /// An address inside the current instruction of each frame, innermost first.
  std::vector<Address> unwind(const StackSnapshot& snapshot);

  /// Whether a stack that reaches this address is whole.
  bool is_entry_point(Address address) const;

  /// The function at `address`, then those that it was inlined into.
  std::vector<NativeFrame> describe(Address address);

  /// The path of the executable or library that holds `address`, or nothing.
  std::string_view module_of(Address address) const;

  /// What libdw's callbacks read.
  struct Attempt {
    const StackSnapshot* snapshot = nullptr;
    Address frame_pointer = 0;  ///< A guess, where the snapshot has none.
  };

 private:
  struct Symbol {
    Address start;
    Address end;
    int index;
  };

  std::vector<Address> walk(Attempt attempt);
  const char* symbol_at(Dwfl_Module* module, Address address);

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
  std::map<std::pair<std::string, Address>, std::vector<Symbol>> symbols_;  ///< By the module's path and address.
  Attempt attempt_;
  bool attached_ = false;
};

}  // namespace gpuwhy
