// What gpuwhy knows of each framework, as data: one file in this folder, listed in framework.cpp.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "frameworks/operators.hpp"

namespace gpuwhy {

/// What the code of a frame is for.
enum class Role : uint8_t {
  // These hold for all that the frame calls, and a later one takes precedence.
  none,
  awaiting,      ///< It takes from a queue, or idles in an event loop.
  collecting,    ///< It waits for the result of a task that it gave to a pool.
  reading_back,  ///< It fetches a result from the GPU, and waits for that with no CUDA call.
  loading_data,
  importing,
  compiling,  ///< It is entered only to trace, compile or tune, and not to run what was compiled.

  // These come on top of one of the above.
  dispatching,          ///< As the innermost frame: a framework's way from one launch to the next.
  driving_gpu,          ///< It belongs to CUDA or to a framework, and so may be launching or waiting for the GPU.
  housekeeping,         ///< It belongs to a notebook's kernel, a progress bar or the like.
  blocking_collective,  ///< A thread that is blocked inside waits for other ranks.
  spinning_collective,  ///< So does one that runs inside.
  data_parallel,        ///< It wraps the user's model, and as the innermost frame waits for other ranks.
  backward,             ///< Under such a wrapper, it ends by waiting for the other ranks' gradients.
  wrapping,             ///< It only passes a call on, and its name tells nothing.
  making_batches,       ///< Inside a loader: it makes a batch, and does not wait for a worker's.
  managing_workers,     ///< Inside a loader: it starts or stops the workers.
  receiving_batches,    ///< Inside a loader: it takes over what a worker has made.

  // These tell the job's phases and steps, and hold for all that the frame calls.
  evaluating,
  saving,
  setting_up,  ///< It makes a model's layers, or fills them.
  loading_weights,
  building,         ///< The part of compiling or importing that a cache spares the next run.
  model,            ///< It runs a model once.
  differentiating,  ///< It traces a function for its gradient.
  decoding,         ///< Its own lines are the loop over tokens.
  synchronizing,    ///< It waits for the GPU.
  optimizing,       ///< As the innermost frame: an optimizer's step.
  updating,         ///< Around the step of any optimizer, the user's own too.
  restoring_state,  ///< Of an optimizer.
};

/// A frame has `role` if it matches every field that is given.
struct FrameRule {
  Role role{};
  std::string_view file;      ///< A part of its path, which is given a leading slash. "*" stands for any text.
  const char* function = "";  ///< A pattern for fnmatch, with extended operators.
  std::string_view library;   ///< The beginning of its binary's name.
  bool (*event)(std::string_view) = nullptr;  ///< For a profiler's event, which has a name and no file.
};

/// Takes the place of the entry of that name in present/catalog.
struct Phrase {
  std::string_view name;
  std::string_view text;
};

/// What a line of the user's source says, by a word of a framework's.
enum class Says : uint8_t {
  double_precision,
  waits_for_gpu,
  blocks_for_ranks,  ///< In a rank, by a call of an extension, which has no frame of its own.
  spins_for_ranks,   ///< The same, and the thread runs meanwhile.
};

/// What the beginning of a kernel's name says.
enum class Generated : uint8_t {
  fusion,   ///< It is named after the operators around it, which need not be what it does.
  product,  ///< Triton has compiled it.
};

template <class Meaning>
struct Words {
  Meaning meaning{};
  std::string_view words;  ///< With a space between two.
};

enum class Allocator : uint8_t { direct, caches, preallocates };

struct Framework {
  std::string_view name;      ///< As a recording's fact `framework` has it. Empty where it never is that.
  std::string_view package;   ///< A part of the path of each of its files.
  std::string_view profiler;  ///< The fact `source` of its own profiler's files.
  Allocator allocator{};
  std::string_view cache_switch;        ///< A variable of the environment that switches its cache off.
  std::string_view allocator_settings;  ///< The variables that configure its allocator, with spaces between.
  std::string_view expanding_setting;   ///< A pattern for the one with which that maps pages as it needs them.
  std::span<const FrameRule> frames;
  bool (*is_optimizer_kernel)(std::string_view symbol) = nullptr;
  std::span<const KernelRule> kernels;
  std::span<const Words<Generated>> generated_kernels;
  std::string_view generic_functors;  ///< Template arguments that tell no kernel from another, with spaces between.
  void (*mark_kernel)(std::string_view name, KernelTraits& traits) = nullptr;  ///< The name is as in `KernelRule`.
  std::string_view operator_scope;   ///< With which the names of its operators begin.
  std::string_view wrapped_modules;  ///< The attributes in which its wrappers hold a module, with spaces between.
  std::span<const Words<Says>> source_words;
  OperatorCost (*cost_of)(const OperatorCall&) = nullptr;
  std::span<const Phrase> phrases;
};

std::span<const Framework> frameworks();

/// An empty one where none has that name.
const Framework& framework_named(std::string_view name);

bool says(std::string_view source, Says meaning);
bool is_generated(std::string_view kernel, Generated kind);
bool is_generic_functor(std::string_view word);
bool holds_wrapped_module(std::string_view attribute);

/// "addmm" for "aten::addmm".
std::string_view operator_label(std::string_view name);

}  // namespace gpuwhy
