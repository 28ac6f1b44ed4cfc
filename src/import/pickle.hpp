#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace gpuwhy {

/// The plain data of a Python pickle: numbers, text, lists, tuples and dictionaries. It builds no object and calls
/// nothing, and a pickle that asks for that is an error. It points into the bytes that it was given. Throws `Error`.
class Pickle {
 public:
  /// 0 is None, which also stands for what is missing.
  using Value = uint32_t;

  explicit Pickle(std::string_view bytes);

  Value root() const { return root_; }
  std::optional<int64_t> integer(Value value) const;
  std::string_view text(Value value) const { return nodes_[value].text; }

  /// Of a list or a tuple.
  std::span<const Value> items(Value value) const;
  Value get(Value dictionary, std::string_view key) const;

 private:
  enum class Kind : uint8_t { other, integer, text, list, dictionary };
  struct Node {
    Kind kind{};
    int64_t number = 0;
    std::string_view text;
    std::vector<Value> items;  ///< A dictionary's keys and values take turns.
  };
  class Machine;

  std::vector<Node> nodes_{1};
  Value root_ = 0;
};

}  // namespace gpuwhy
