#include "frameworks/jax_names.hpp"

#include "base/text.hpp"

namespace gpuwhy::jax_names {
namespace {

constexpr std::string_view kPrimitives =
    " abs add add_any and argmax argmin broadcast_in_dim clamp concatenate conv_general_dilated convert_element_type"
    " copy cos cumsum div dot_general dynamic_slice dynamic_update_slice eq erf exp gather ge gt integer_pow iota le "
    "log"
    " log1p logistic lt max min mul ne neg or pad pow reduce_max reduce_min reduce_precision reduce_sum "
    "reduce_window_max"
    " reduce_window_sum reshape rev rsqrt scatter scatter-add select_n sin slice sort split sqrt square squeeze sub "
    "tanh"
    " transpose ";

/// The scopes that JAX adds by itself.
constexpr std::string_view kControlScopes =
    " body checkpoint closed_call cond core_call custom_jvp_call custom_vjp_call eval_jaxpr pjit remat remat2"
    " rematted_computation scan shard_map while ";

bool is_listed(std::string_view word, std::string_view list) { return contains(list, " " + std::string(word) + " "); }

}  // namespace

bool is_dispatch(std::string_view event) { return event.starts_with("PjitFunction("); }

bool is_wait(std::string_view event) {
  return event == "np.asarray(jax.Array)" || event.ends_with("Buffer::Await") ||
         event.ends_with("Buffer::BlockHostUntilReady");
}

std::vector<std::string_view> words_of(std::string_view path) {
  std::vector<std::string_view> words;
  while (!path.empty()) {
    const size_t end = std::min(path.find_first_of("/()["), path.size());
    const std::string_view word = path.substr(0, end);
    const char mark = end < path.size() ? path[end] : '/';
    if (mark != '(' && !word.empty()) words.push_back(word);
    // The name of a jitted function is no scope.
    const bool skips = mark == '[' || (mark == '(' && (word == "jit" || word == "pjit" || word == "pmap"));
    const size_t last = skips ? path.find(mark == '[' ? '/' : ')', end) : end;
    path.remove_prefix(last < path.size() ? last + 1 : path.size());
  }
  return words;
}

bool is_primitive(std::string_view word) { return is_listed(word, kPrimitives); }

Module module_of(const std::vector<std::string_view>& scopes) {
  Module module;
  for (const std::string_view scope : scopes) {
    // `einsum` opens a scope named after its subscripts.
    if (is_listed(scope, kControlScopes) || has_part(scope, "branch_*_fun") || contains(scope, "->")) continue;
    module.path.append(module.path.empty() ? "" : ".").append(scope);
    const size_t mark = scope.rfind('_');
    const bool numbered = mark != std::string_view::npos && mark > 0 && parse_integer<unsigned>(scope.substr(mark + 1));
    if (numbered) module.path[module.path.size() - scope.size() + mark] = '.';
    module.type = numbered ? scope.substr(0, mark) : "";
  }
  return module;
}

Pass pass_of(std::string_view path) {
  if (contains(path, "rematted_computation")) return Pass::recomputation;
  return contains(path, "transpose(jvp(") ? Pass::backward : Pass::forward;
}

bool has_optimizer_scope(std::string_view path) { return contains_any(lower_case(path), {"optimizer", "optax"}); }

bool is_optimizer_source(std::string_view file) {
  return contains_any(file, {"/optax/transforms/", "/optax/_src/transform", "/optax/_src/update"});
}

}  // namespace gpuwhy::jax_names
