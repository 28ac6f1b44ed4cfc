// A pickle is a program for a stack machine. Python's `pickletools` lists its instructions.
#include "import/pickle.hpp"

#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"

namespace gpuwhy {

class Pickle::Machine {
 public:
  Machine(std::string_view bytes, std::vector<Node>& nodes) : rest_(bytes), nodes_(nodes) {}

  Value run() {
    for (auto code = number(1); code != '.'; code = number(1)) step(code);
    return top();
  }

 private:
  [[noreturn]] static void refuse() { throw Error("it is a pickle that is damaged or cut short"); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse();
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t number(uint64_t width) {
    uint64_t value = 0;
    for (const char byte : take(width) | std::views::reverse) value = value << 8U | static_cast<uint8_t>(byte);
    return value;
  }

  Value top() const {
    if (stack_.empty()) refuse();
    return stack_.back();
  }

  void push(Node node) {
    if (nodes_.size() == UINT32_MAX) refuse();
    stack_.push_back(static_cast<Value>(nodes_.size()));
    nodes_.push_back(std::move(node));
  }

  void push_integer(uint64_t width, bool is_signed) {
    const uint64_t value = number(width);
    const uint64_t sign = is_signed && width > 0 && width < 8 ? uint64_t{1} << ((8 * width) - 1) : 0;
    push({Kind::integer, static_cast<int64_t>((value ^ sign) - sign)});
  }

  std::vector<Value> pop(size_t count) {
    if (count > stack_.size()) refuse();
    std::vector<Value> values(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  size_t since_mark() {
    if (marks_.empty()) refuse();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void extend(size_t count) {
    const std::vector<Value> more = pop(count);
    std::vector<Value>& items = nodes_[top()].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse();
    stack_.push_back(found->second);
  }

  void step(uint64_t code) {
    switch (code) {
      case 0x80: take(1); return;  // The protocol.
      case 0x95: take(8); return;  // A frame's length.
      case 'N': return stack_.push_back(0);
      case 0x88:
      case 0x89: return push({Kind::integer, code == 0x88 ? 1 : 0});
      case 'K': return push_integer(1, false);
      case 'M': return push_integer(2, false);
      case 'J': return push_integer(4, true);
      case 0x8a: return push_integer(number(1), true);
      case 'G': take(8); return stack_.push_back(0);  // A snapshot's only float is a setting.
      case 0x8c:
      case 'C': return push({.kind = Kind::text, .text = take(number(1))});
      case 'X':
      case 'B': return push({.kind = Kind::text, .text = take(number(4))});
      case 0x8d: return push({.kind = Kind::text, .text = take(number(8))});
      case ']':
      case ')': return push({Kind::list});
      case '}': return push({Kind::dictionary});
      case '(': return marks_.push_back(stack_.size());
      case 't': return push({.kind = Kind::list, .items = pop(since_mark())});
      case 0x85:
      case 0x86:
      case 0x87: return push({.kind = Kind::list, .items = pop(code - 0x84)});
      case 'a': return extend(1);
      case 's': return extend(2);
      case 'e':
      case 'u': return extend(since_mark());
      case 0x94: memo_.insert_or_assign(memo_.size(), top()); return;
      case 'q': memo_.insert_or_assign(number(1), top()); return;
      case 'r': memo_.insert_or_assign(number(4), top()); return;
      case 'h': return recall(number(1));
      case 'j': return recall(number(4));
      default:
        throw Error(
            "it is a pickle of Python objects, and a memory snapshot holds only plain data. Nothing in it was run");
    }
  }

  std::string_view rest_;
  std::vector<Node>& nodes_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Value> memo_;
};

Pickle::Pickle(std::string_view bytes) : root_(Machine(bytes, nodes_).run()) {}

std::optional<int64_t> Pickle::integer(Value value) const {
  return nodes_[value].kind == Kind::integer ? std::optional(nodes_[value].number) : std::nullopt;
}

std::span<const Pickle::Value> Pickle::items(Value value) const {
  return nodes_[value].kind == Kind::list ? std::span(nodes_[value].items) : std::span<const Value>();
}

Pickle::Value Pickle::get(Value dictionary, std::string_view key) const {
  const Node& node = nodes_[dictionary];
  for (size_t i = 0; node.kind == Kind::dictionary && i + 1 < node.items.size(); i += 2) {
    if (text(node.items[i]) == key) return node.items[i + 1];
  }
  return 0;
}

}  // namespace gpuwhy
