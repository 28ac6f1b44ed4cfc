// JAX gives each instruction a path of transformations, name scopes and its primitive:
//
//   jit(step)/transpose(jvp(Model))/checkpoint/rematted_computation/layers_3/Dense_0/dot_general
//
// A fusion has as much of it as all its instructions share, which may end at any scope.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/entities.hpp"

namespace gpuwhy::jax_names {

/// The events of JAX's runtime in which it launches a compiled function, and in which it waits for a result.
bool is_dispatch(std::string_view event);
bool is_wait(std::string_view event);

/// The scopes and the primitive, without the transformations around them and the parameters of old versions.
std::vector<std::string_view> words_of(std::string_view path);

/// Whether a fusion is often made of that alone.
bool is_primitive(std::string_view word);

struct Module {
  std::string path;  ///< "Model.layers.3.Dense.0", so that like layers fold.
  std::string type;  ///< "Dense", where Flax has numbered the innermost scope.
};
Module module_of(const std::vector<std::string_view>& scopes);

/// Forward also for what lies outside the function that is differentiated.
Pass pass_of(std::string_view path);

bool has_optimizer_scope(std::string_view path);
bool is_optimizer_source(std::string_view file);

}  // namespace gpuwhy::jax_names
