#include "import/jax_names.hpp"

#include "base/text.hpp"
#include "frameworks/jax.hpp"
#include "model/names.hpp"

namespace gpuwhy::jax {
namespace {

/// JAX's profiler keeps only the last part of a file's path, where the analysis tells a frame's purpose by its folder.
/// These are the library files that a training loop passes through, each under the folder that it comes from.
/// Names that programs often give their own files, such as `utils`, `model` and `data`, are left out.
constexpr std::pair<std::string_view, std::string_view> kLibraryFiles[] = {
    {"jax/_src/",
     " abstract_arrays ad api api_util array array_constructors array_methods batching compilation_cache compiler core"
     " custom_derivatives dispatch dtypes indexing lax lax_numpy linear_util mesh mlir named_sharding partial_eval pjit"
     " prng profiler pxla reductions sharding_impls source_info_util stages traceback_util tree tree_util ufunc_api"
     " ufuncs xla xla_bridge "},
    {"flax/", " frozen_dict graph graphlib module scope train_state variablelib "},
    {"torch/utils/data/", " collate dataloader fetch "},
    {"tensorflow/python/data/", " dataset_ops gen_dataset_ops iterator_ops "},
    {"tensorflow/python/eager/", " atomic_function def_function execute polymorphic_function "},
    {"numpy/", " _methods arrayprint fromnumeric numeric shape_base "},
    {"concurrent/futures/", " _base "},
    {"multiprocessing/", " connection pool queues "},
    {"python3/",
     " __init__ abc contextlib copy dataclasses enum functools inspect os pathlib pickle queue random re selectors"
     " socket subprocess threading typing warnings weakref "},
};

/// Empty for a file that is taken for the user's.
std::string_view folder_of(std::string_view file) {
  const std::string stem = " " + std::string(file.substr(0, file.rfind('.'))) + " ";
  for (const auto& [folder, stems] : kLibraryFiles) {
    if (contains(stems, stem)) return folder;
  }
  return {};
}

/// `module` is "<unknown>" for a method.
ThreadState state_in_builtin(std::string_view module, std::string_view function) {
  if (function == "sleep") return ThreadState::sleeping;
  if (module == "gc" && function == "collect") return ThreadState::collecting_garbage;
  if (function == "acquire") return ThreadState::lock;
  if (function == "waitpid") return ThreadState::child;
  if (starts_with_any(function, {"recv", "sendall"})) return ThreadState::network;
  if (function == "write" || function == "flush" || function == "fsync") return ThreadState::file_write;
  if (module == "<unknown>" && function.starts_with("read")) return ThreadState::file_read;
  const bool waits = function == "poll" || function == "select" || function == "read" || function == "wait";
  return waits ? ThreadState::other_wait : ThreadState::running;
}

}  // namespace

HostSpan python_span(std::string_view name, Recording& recording, Interner& interner) {
  name.remove_prefix(1);
  const size_t space = std::min(name.rfind(' '), name.size());
  const std::string_view place = name.substr(0, space);
  const std::string_view function = trim(name.substr(space));
  HostSpan span{.state = ThreadState::running};
  Frame frame{.function = recording.strings.intern(function), .language = Language::python};
  if (const size_t colon = place.rfind(':'); colon != std::string_view::npos) {
    const std::string_view file = place.substr(0, colon);
    const std::string_view folder = folder_of(file);
    frame.file = recording.strings.intern(std::string(folder).append(file));
    frame.line = parse_integer<uint32_t>(place.substr(colon + 1)).value_or(0);
    frame.user = folder.empty() && is_user_source(file);
  } else {
    span.state = state_in_builtin(place, function);
  }
  span.frame = interner.frame(frame);
  return span;
}

std::optional<HostSpan> runtime_span(std::string_view name, Recording& recording, Interner& interner) {
  const bool waits = jax_names::is_wait(name);
  if (!waits && !jax_names::is_dispatch(name)) return std::nullopt;
  return HostSpan{.frame = interner.frame({.function = recording.strings.intern(name), .language = Language::python}),
                  .state = waits ? ThreadState::lock : ThreadState::running};
}

}  // namespace gpuwhy::jax
