// Short names for kernels and operators. Those of one list of kernels tell them apart.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analyze/diagnosis.hpp"
#include "frameworks/framework.hpp"

namespace gpuwhy {

class KernelLabels {
 public:
  /// A kernel may come by its symbol or its demangled name, and more than once.
  explicit KernelLabels(const std::vector<std::string>& symbols);

  /// Of the kernels of those GPUs.
  KernelLabels(const Recording& recording, std::span<const DeviceReport> devices);

  /// Its short name. Where others have that too, what differs follows: "reduce_kernel<MeanOps> [BFloat16]".
  std::string operator[](std::string_view symbol) const;

  /// Below the heading of a table of text, puts labels in place of the symbols in the last column. Where a line would
  /// be wider than `width`, the function's name gives way, and not what differs.
  void label_last_column(std::vector<std::vector<std::string>>& table, size_t width) const;

 private:
  std::string differences(std::string_view symbol) const;

  std::map<std::string, std::string> differences_;  ///< By demangled name.
};

}  // namespace gpuwhy
