#include "frameworks/jax.hpp"

#include "base/text.hpp"
#include "frameworks/framework.hpp"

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

namespace gpuwhy {

namespace {

/// The recorder gives products and convolutions one form each, and an operator no outputs where it touches only a part.
OperatorCost xla_cost(const OperatorCall& call) {
  if (!call.name.starts_with("xla::") || call.outputs.empty()) return {};
  OperatorCost cost{.kind = call.name == "xla::softmax" ? WorkKind::softmax : WorkKind::fused, .bytes = 0};
  for (const auto* operands : {&call.inputs, &call.outputs}) {
    for (const Operand& operand : *operands) cost.bytes = *cost.bytes + operand.bytes();
  }
  if (call.name == "xla::dot" && call.inputs.size() == 2) {
    cost.kind = WorkKind::product;
    cost.flops = 2 * call.inputs[0].elements() * static_cast<double>(call.inputs[1].size(-1));
    cost.result = call.outputs[0];
  } else if (call.name == "xla::convolution" && call.inputs.size() == 2) {
    cost.kind = WorkKind::convolution;
    cost.flops = convolution_flops(call.outputs[0], call.inputs[1]);
  }
  return cost;
}

}  // namespace

Framework jax() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "jax/_src/compiler.py"},
      {Role::compiling, "jax/_src/", "@(trace_to_jaxpr|lower_|_pjit_lower|compile)*"},
      {Role::building, "jax/_src/compiler.py", "backend_compile*"},
      {Role::differentiating, "jax/_src/api.py", "@(value_and_grad_f|grad_f|grad_f_aux)"},
      {Role::saving, "/orbax/checkpoint/", "@(save|wait_until_finished|close)"},
      {Role::saving, "/flax/training/checkpoints.py", "save_checkpoint*"},
      {Role::saving, "/flax/serialization.py", "@(to_bytes|msgpack_serialize)"},
      {Role::loading_weights, "/orbax/checkpoint/", "restore"},
      {Role::reading_back, "jax/_src/", "@(_value|block_until_ready|device_get)"},
      {.role = Role::reading_back, .event = jax_names::is_wait},
      {Role::dispatching, "/jax/_src/"},
      {.role = Role::dispatching, .event = jax_names::is_dispatch},
  };
  static constexpr KernelRule kKernels[] = {
      {WorkKind::fused, "loop_*fusion"},   {WorkKind::fused, "input_*fusion"},    {WorkKind::fused, "fusion_"},
      {WorkKind::fused, "triton_softmax"}, {WorkKind::copy, "wrapped_transpose"}, {WorkKind::copy, "wrapped_convert"},
  };
  static constexpr Words<Generated> kGenerated[] = {
      {Generated::fusion, "loop_ input_ wrapped_"},
      {Generated::product, "triton_gemm gemm_fusion"},
  };
  static constexpr Words<Says> kWords[] = {
      {Says::double_precision, "enable_x64"},
      {Says::waits_for_gpu, "block_until_ready device_get"},
  };
  static constexpr Phrase kPhrases[] = {
      {"fuse-kernels", "Put those operations under one jax.jit."},
      {"fuse-attention", "Call jax.nn.dot_product_attention with implementation=\"cudnn\", in half precision."},
      {"keep-activations",
       "Take jax.checkpoint off [{fitting} of the layers|the model], or give it a policy that saves the products."},
      {"channels-last", "Keep images as NHWC, and say so in the convolutions' dimension_numbers."},
      {"stabilize-shapes",
       "Pad inputs to a few shapes, and create each jitted function once. JAX_LOG_COMPILES=1 says what is compiled."},
      {"keep-compile-cache", "Set JAX_COMPILATION_CACHE_DIR to a folder that is kept from run to run."},
      {"compile-less", "Put repeated layers under lax.scan, so that each is traced once."},
      {"save-in-background",
       "Save with Orbax's AsyncCheckpointer, and wait for it only before the next save; or save less often."},
      {"use-graphs", "Put the whole step under one jax.jit, and the loop in lax.scan."},
      {"graph-the-rest", "Move these operations into the jitted function, and the loop into lax.scan."},
      {"read-back-less",
       "Keep the value on the GPU and read it once in many steps, or move the loop into lax.while_loop."},
      {"allow-tf32", "Leave jax_default_matmul_precision at its default, or compute in bfloat16."},
      {"use-half-precision", "Compute in jnp.{dtype}."},
      {"need-less",
       "Use a smaller batch or jax.checkpoint, donate the step's arguments, or raise XLA_PYTHON_CLIENT_MEM_FRACTION."},
      {"allocator", "JAX"},
      {"memory.reserved",
       "That is reserved: JAX takes most of the card up front. XLA_PYTHON_CLIENT_PREALLOCATE=false shows the real "
       "need."},
      {"annotation", "jax.profiler.TraceAnnotation"},
  };
  return {.name = "jax",
          .package = "/jax/",
          .profiler = "jax.profiler",
          .allocator = Allocator::preallocates,
          .frames = kFrames,
          .kernels = kKernels,
          .generated_kernels = kGenerated,
          .operator_scope = "xla::",
          .source_words = kWords,
          .cost_of = xla_cost,
          .phrases = kPhrases};
}

}  // namespace gpuwhy
