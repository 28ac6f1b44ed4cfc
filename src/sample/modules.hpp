// The executables and libraries that a process has mapped.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sample/memory.hpp"

namespace gpuwhy {

struct Module {
  std::string path;
  Address start = 0;
  Address end = 0;
};

struct Mapping {
  std::string path;  ///< Empty for memory with no name.
  Address start = 0;
  Address end = 0;
  bool has_code = false;
};

/// From the text of /proc/PID/maps, in order.
std::vector<Mapping> parse_mappings(std::string_view maps);

/// The files with code in the text of /proc/PID/maps, and the vdso.
std::vector<Module> parse_modules(std::string_view maps);

/// Where in the process those of `names` lie that the module defines. `root` is the process's root folder.
std::map<std::string, Address> find_symbols(const std::string& root, const Module& module,
                                            const std::vector<std::string_view>& names);

}  // namespace gpuwhy
