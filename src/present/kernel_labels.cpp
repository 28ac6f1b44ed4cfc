// Kernels with one short name are split into ever smaller groups, each time by the most telling word that differs: the
// element type, then any other name, and last a template's numbers and flags.
#include "present/kernel_labels.hpp"

#include <fmt/format.h>

#include <cctype>
#include <set>

#include "base/text.hpp"
#include "frameworks/kernel_names.hpp"

namespace gpuwhy {
namespace {

/// Where this many words are not enough, a number is easier to read.
constexpr size_t kMostMarks = 4;

struct Namesake {
  std::vector<std::string_view> words;  ///< Of its whole name.
  std::vector<std::string_view> marks;  ///< Those that tell it from the others.
};

using Namesakes = std::vector<Namesake*>;

/// A word for each of the kernels. It is empty for one that has none.
using Marks = std::vector<std::string_view>;

bool is_element_type(std::string_view word) {
  constexpr std::string_view kTypes[] = {"float",  "double",     "Half",          "BFloat16", "__half",
                                         "half_t", "bfloat16_t", "__nv_bfloat16", "complex",  "long",
                                         "int",    "short",      "bool",          "unsigned", "signed"};
  return std::ranges::count(kTypes, word) > 0 || starts_with_any(word, {"Float8_", "__nv_fp8_", "float_e"});
}

Marks element_types(const Namesakes& group) {
  Marks marks;
  for (const Namesake* kernel : group) {
    const auto type = std::ranges::find_if(kernel->words, is_element_type);
    marks.push_back(type != kernel->words.end() ? *type : "");
  }
  return marks;
}

/// For each kernel, the first of the names that the fewest others have.
Marks rarest_names(const Namesakes& group) {
  std::map<std::string_view, size_t> holders;
  for (const Namesake* kernel : group) {
    for (const std::string_view word : std::set(kernel->words.begin(), kernel->words.end())) ++holders[word];
  }
  Marks marks;
  for (const Namesake* kernel : group) {
    size_t fewest = group.size();
    std::string_view& mark = marks.emplace_back();
    for (const std::string_view word : kernel->words) {
      const bool is_value = std::isdigit(static_cast<unsigned char>(word[0])) != 0 || word == "true" || word == "false";
      if (is_value || holders[word] >= fewest) continue;
      fewest = holders[word];
      mark = word;
    }
  }
  return marks;
}

Marks first_differences(const Namesakes& group) {
  const std::vector<std::string_view>& first = group.front()->words;
  size_t place = first.size();
  for (const Namesake* kernel : group)
    place = std::min(place, static_cast<size_t>(std::ranges::mismatch(first, kernel->words).in1 - first.begin()));
  Marks marks;
  for (const Namesake* kernel : group) marks.push_back(place < kernel->words.size() ? kernel->words[place] : "");
  return marks;
}

void tell_apart(const Namesakes& group, size_t rounds) {
  if (group.size() < 2 || rounds == 0) return;
  for (const auto choose : {element_types, rarest_names, first_differences}) {
    const Marks marks = choose(group);
    std::map<std::string_view, Namesakes> parts;
    for (size_t i = 0; i < group.size(); ++i) parts[marks[i]].push_back(group[i]);
    if (parts.size() == 1) continue;
    for (const auto& [mark, part] : parts) {
      for (Namesake* kernel : part) {
        if (!mark.empty()) kernel->marks.push_back(mark);
      }
      tell_apart(part, rounds - 1);
    }
    return;
  }
}

/// Without scopes, unless they are all that differs.
std::vector<Namesake> told_apart(const std::set<std::string>& names) {
  const auto words_in = [](std::string_view name, bool scopes) {
    std::vector<std::string_view> words = split(name, "<>(){}[]:,#&* ");
    std::erase_if(words, [&](std::string_view word) {
      return !scopes && name.substr(static_cast<size_t>(word.end() - name.begin())).starts_with("::");
    });
    return words;
  };
  std::map<std::vector<std::string_view>, size_t> alike;
  for (const std::string& name : names) ++alike[words_in(name, false)];
  std::vector<Namesake> kernels;
  kernels.reserve(names.size());
  for (const std::string& name : names) kernels.push_back({words_in(name, alike[words_in(name, false)] > 1)});
  Namesakes all;
  for (Namesake& kernel : kernels) all.push_back(&kernel);
  tell_apart(all, kMostMarks);
  return kernels;
}

std::vector<std::string> symbols_in(const Recording& recording, std::span<const DeviceReport> devices) {
  std::set<StringId> names;
  for (const DeviceReport& report : devices) {
    if (!report.trace) continue;
    for (const KernelTotal& total : report.trace->top_kernels) names.insert(total.name);
  }
  std::vector<std::string> symbols;
  symbols.reserve(names.size());
  for (const StringId name : names) symbols.push_back(recording.text(name));
  return symbols;
}

}  // namespace

KernelLabels::KernelLabels(const std::vector<std::string>& symbols) {
  std::map<std::string, std::set<std::string>> by_short_name;
  for (const std::string& symbol : symbols) by_short_name[short_kernel_name(symbol)].insert(demangle(symbol));
  for (const auto& [short_name, names] : by_short_name) {
    if (names.size() == 1) continue;
    const std::vector<Namesake> kernels = told_apart(names);
    std::map<Marks, size_t> holders;
    for (const Namesake& kernel : kernels) ++holders[kernel.marks];
    std::map<Marks, size_t> numbers;
    auto name = names.begin();
    for (const Namesake& kernel : kernels) {
      std::vector<std::string> marks(kernel.marks.begin(), kernel.marks.end());
      if (holders[kernel.marks] > 1) marks.push_back(fmt::format("#{}", ++numbers[kernel.marks]));
      differences_[*name++] = marks.empty() ? "" : fmt::format(" [{}]", fmt::join(marks, ", "));
    }
  }
}

KernelLabels::KernelLabels(const Recording& recording, std::span<const DeviceReport> devices)
    : KernelLabels(symbols_in(recording, devices)) {}

std::string KernelLabels::differences(std::string_view symbol) const {
  const auto found = differences_.find(demangle(symbol));
  return found != differences_.end() ? found->second : "";
}

std::string KernelLabels::operator[](std::string_view symbol) const {
  return short_kernel_name(symbol) + differences(symbol);
}

void KernelLabels::label_last_column(std::vector<std::vector<std::string>>& table, size_t width) const {
  // As `Page::table` lays it out.
  constexpr size_t kGap = 2;
  size_t taken = kGap;
  for (size_t column = 0; column + 1 < table.front().size(); ++column) {
    size_t widest = 0;
    for (const auto& row : table) widest = std::max(widest, display_width(row[column]));
    taken += widest + kGap;
  }
  const auto cut = [&](std::string_view text, size_t others) {
    constexpr size_t kLeastShown = 7;
    return shorten(text, std::max(width - std::min(width, taken + others), kLeastShown));
  };
  for (auto& row : std::span(table).subspan(1)) {
    const std::string ending = printable(differences(row.back()));
    std::string name = printable(short_kernel_name(row.back()));
    if (!ending.empty()) {
      const std::string functor = name.substr(std::min(name.find('<'), name.size()));
      name.resize(name.size() - functor.size());
      name = cut(cut(name, display_width(functor + ending)) + functor, display_width(ending));
    }
    row.back() = name + ending;
  }
}

}  // namespace gpuwhy
