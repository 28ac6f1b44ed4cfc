#include "frameworks/framework.hpp"

namespace gpuwhy {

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

}  // namespace gpuwhy
