// What a kernel's name says that it does. Each function demangles the name, so call it once for a name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "frameworks/operators.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

MatrixUse matrix_use(std::string_view kernel);

/// A collective's kernel spends its time waiting for other GPUs, on few multiprocessors by design.
bool is_collective(std::string_view kernel);

/// A kernel's name with no scope and no template arguments, as Nsight Compute's filters take it.
std::string function_name_of(std::string_view symbol);

/// A kernel's name, cut to what tells it from others.
std::string short_kernel_name(std::string_view symbol);

/// The same, safe to print and at most `width` columns wide.
std::string kernel_label(std::string_view symbol, size_t width = 60);

/// Remembers the answers for the names of one recording.
class KernelKinds {
 public:
  bool is_collective(const Recording& recording, StringId name) const {
    return cached(collectives_, recording, name, gpuwhy::is_collective);
  }
  MatrixUse matrix_use(const Recording& recording, StringId name) const {
    return cached(uses_, recording, name, gpuwhy::matrix_use);
  }

 private:
  template <class Value>
  static Value cached(std::unordered_map<StringId, Value>& known, const Recording& recording, StringId name,
                      Value (*classify)(std::string_view)) {
    const auto [entry, added] = known.try_emplace(name);
    if (added) entry->second = classify(recording.text(name));
    return entry->second;
  }

  mutable std::unordered_map<StringId, bool> collectives_;
  mutable std::unordered_map<StringId, MatrixUse> uses_;
};

/// It is all there is where no operator is known.
KernelTraits traits_of(std::string_view kernel);

}  // namespace gpuwhy
