#include "analyze/stacks.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> all) {
  return std::ranges::find(all, text) != all.end();
}

bool compiles(std::string_view file, std::string_view function, std::string_view module) {
  // Each of these is entered only to trace, compile or tune, and not to run what was compiled.
  return contains_any(file,
                      {"torch/_dynamo/convert_frame", "torch/_inductor/compile_fx", "torch/_inductor/async_compile",
                       "torch/_inductor/runtime/benchmarking", "triton/compiler/", "triton/testing.py",
                       "jax/_src/compiler.py", "cupy/cuda/compiler.py", "numba/core/compiler", "numba/cuda/compiler",
                       "numba/cuda/core/compiler", "polymorphic_function/tracing_compilation"}) ||
         (contains(file, "jax/_src/") &&
          starts_with_any(function, {"trace_to_jaxpr", "lower_", "_pjit_lower", "compile"})) ||
         starts_with_any(base_name(module), {"libnvrtc", "libnvidia-ptxjitcompiler", "libnvJitLink"}) ||
         function.starts_with("nvrtcCompile") || function.ends_with("(dynamo_timed)");
}

bool loads_data(std::string_view file, std::string_view function) {
  return contains_any(file, {"torch/utils/data/", "tensorflow/python/data/", "/gen_dataset_ops.py",
                             "trainers/data_adapters/", "nvidia/dali/", "-packages/datasets/", "-packages/webdataset/",
                             "-packages/grain/", "-packages/ffcv/", "ray/data/"}) ||
         function.starts_with("enumerate(DataLoader)");
}

bool awaits(std::string_view file, std::string_view function) {
  return (contains_any(file, {"/queue.py", "multiprocessing/queues.py"}) && function == "get") ||
         (contains(file, "multiprocessing/") && is_one_of(function, {"next", "wait", "recv"})) ||
         (file.ends_with("/selectors.py") && function == "select") || contains(file, "-packages/zmq/");
}

bool collects(std::string_view file, std::string_view function) {
  return (contains(file, "concurrent/futures/") && is_one_of(function, {"result", "wait", "as_completed"})) ||
         (contains(file, "multiprocessing/pool.py") && is_one_of(function, {"next", "wait"}));
}

bool reads_back(std::string_view file, std::string_view function) {
  return (contains(file, "jax/_src/") && is_one_of(function, {"_value", "block_until_ready", "device_get"})) ||
         (contains(file, "tensorflow/python/framework/ops.py") && function == "_numpy") ||
         (file.empty() && is_jax_wait(function));
}

bool dispatches(const std::string& file, std::string_view function) {
  if (file.empty()) return is_jax_dispatch(function);
  // torch.profiler cuts off the folder that a package lies in.
  const std::string path = "/" + file;
  return contains_any(
             path, {"/torch/nn/", "/torch/optim/", "/torch/autograd/", "/torch/_ops.py", "/torch/overrides.py",
                    "/torch/amp/", "/torch/_dynamo/eval_frame.py", "/torch/_functorch/_aot_autograd/",
                    "/torch/_inductor/", "/jax/_src/", "/tensorflow/python/eager/", "/triton/runtime/jit.py",
                    "/transformers/generation/", "/transformers/cache_utils.py", "/transformers/masking_utils.py",
                    "/transformers/activations.py", "/transformers/pytorch_utils.py", "/transformers/integrations/"}) ||
         (contains(path, "/transformers/") && base_name(path).starts_with("modeling_"));
}

bool is_tool(std::string_view file) {
  return contains_any(file, {"-packages/ipykernel/", "-packages/IPython/", "-packages/debugpy/", "-packages/gpuwhy/",
                             "-packages/tqdm/_monitor.py"});
}

Purpose purpose_of(const Recording& recording, const Frame& frame) {
  const std::string& file = recording.text(frame.file);
  const std::string& function = recording.text(frame.function);
  if (compiles(file, function, recording.text(frame.module))) return Purpose::compiling;
  if (file.starts_with("<frozen importlib")) return Purpose::importing;
  if (loads_data(file, function)) return Purpose::loading_data;
  if (reads_back(file, function)) return Purpose::reading_back;
  if (collects(file, function)) return Purpose::collecting;
  return awaits(file, function) ? Purpose::awaiting : Purpose::other;
}

/// How much a library frame tells. The insides of the driver, libc and the standard library tell least.
int interest_of(const Recording& recording, const Frame& frame) {
  const std::string& file = recording.text(frame.file);
  const std::string& function = recording.text(frame.function);
  if (frame.language == Language::python) return contains(file, "-packages/") ? 3 : 2;
  if (is_user_source(file)) return 3;
  if (function.empty() || function.starts_with("libcudart")) return 0;
  return starts_with_any(base_name(recording.text(frame.module)), {"libcuda.", "libc.", "libc-", "[vdso]"}) ? 1 : 2;
}

}  // namespace

StackReader::StackReader(const Recording& recording) : summaries_(recording.stacks.size() + 1) {
  struct About {
    Purpose purpose{};
    int interest = 0;
    bool in_tool = false;
    bool dispatching = false;
  };
  std::vector<About> frames(1);
  for (const Frame& frame : recording.frames.rows())
    frames.push_back({purpose_of(recording, frame), interest_of(recording, frame), is_tool(recording.text(frame.file)),
                      dispatches(recording.text(frame.file), recording.text(frame.function))});

  for (const StackId id : recording.stacks.ids()) {
    const Stack& stack = recording.stacks[id];
    Summary& summary = summaries_[static_cast<size_t>(id)];
    if (stack.caller < id) summary = at(stack.caller);
    if (!recording.frames.has(stack.frame)) continue;
    const About& frame = frames[static_cast<size_t>(stack.frame)];
    // A program that is itself run by an import does more than import.
    if (recording.frames[stack.frame].user && summary.purpose == Purpose::importing) summary.purpose = Purpose::other;
    summary.purpose = std::max(summary.purpose, frame.purpose);
    summary.in_tool |= frame.in_tool;
    // A built-in function does its caller's work.
    const Frame& own = recording.frames[stack.frame];
    if (own.language != Language::python || own.file != StringId::none || frame.dispatching)
      summary.dispatching = frame.dispatching;
    if (own.user) summary.user = stack.frame;
    if (frame.interest >= std::max(1, frames[static_cast<size_t>(summary.telling)].interest))
      summary.telling = stack.frame;
  }
}

std::string describe(const Recording& recording, FrameId id) {
  const Frame& frame = recording.frames[id];
  const std::string& function = recording.text(frame.function);
  if (frame.file == StringId::none) {
    return frame.module == StringId::none ? function
                                          : fmt::format("{} ({})", function, base_name(recording.text(frame.module)));
  }
  std::string text(base_name(recording.text(frame.file)));
  if (frame.line > 0) text += fmt::format(":{}", frame.line);
  if (!function.empty() && function != "<module>")
    text += " in " + (function == "operator" || contains(function, "{lambda") ? "a lambda" : function);
  return text;
}

}  // namespace gpuwhy
