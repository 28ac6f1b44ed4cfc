#include "frameworks/framework.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

template <class Meaning, class Matches>
bool any_word(std::span<const Words<Meaning>> Framework::* list, Meaning meaning, const Matches& matches) {
  for (const Framework& framework : frameworks()) {
    for (const Words<Meaning>& row : framework.*list) {
      if (row.meaning == meaning && std::ranges::any_of(split(row.words, " "), matches)) return true;
    }
  }
  return false;
}

bool is_listed(std::string_view Framework::* list, std::string_view word) {
  return std::ranges::any_of(frameworks(), [&](const Framework& framework) {
    return !word.empty() && std::ranges::count(split(framework.*list, " "), word) > 0;
  });
}

}  // namespace

Framework cupy();
Framework hugging_face();
Framework jax();
Framework other_libraries();
Framework python();
Framework pytorch();
Framework tensorflow();

std::span<const Framework> frameworks() {
  static const Framework all[] = {pytorch(), jax(), tensorflow(), cupy(), hugging_face(), python(), other_libraries()};
  return all;
}

const Framework& framework_named(std::string_view name) {
  static constexpr Framework kNone;
  for (const Framework& framework : frameworks()) {
    if (!name.empty() && framework.name == name) return framework;
  }
  return kNone;
}

bool says(std::string_view source, Says meaning) {
  return any_word(&Framework::source_words, meaning, [&](std::string_view word) { return contains(source, word); });
}

bool is_generated(std::string_view kernel, Generated kind) {
  return any_word(&Framework::generated_kernels, kind, [&](std::string_view word) { return kernel.starts_with(word); });
}

bool is_generic_functor(std::string_view word) { return is_listed(&Framework::generic_functors, word); }

bool holds_wrapped_module(std::string_view attribute) { return is_listed(&Framework::wrapped_modules, attribute); }

std::string_view operator_label(std::string_view name) {
  for (const Framework& framework : frameworks()) {
    if (name.starts_with(framework.operator_scope)) name.remove_prefix(framework.operator_scope.size());
  }
  return name;
}

}  // namespace gpuwhy
