#include "base/text.hpp"
#include "frameworks/framework.hpp"

namespace gpuwhy {
namespace {

/// The fused optimizers, and the `addcdiv` or `add` with which the others end.
bool updates_weights(std::string_view symbol) {
  return contains(symbol, "multi_tensor_apply_kernel") &&
         contains_any(symbol, {"Adam", "Sgd", "Adagrad", "PointwiseOpScalar", "BinaryOpListAlpha"});
}

void mark_torch_kernel(std::string_view name, KernelTraits& traits) {
  traits.old_attention |= contains(name, "fmha_cutlass");
  traits.over_lists |= contains(name, "multi_tensor_apply") && !contains(name, "lpnorm");
}

// The FLOPs and bytes of PyTorch's operators, from their operands. The positions are those of the schemas in
// native_functions.yaml, and FLOPs are counted as torch.utils.flop_counter counts them.

const Operand& operand_at(const std::vector<Operand>& operands, size_t index) {
  static const Operand none;
  return index < operands.size() ? operands[index] : none;
}

double bytes_in(const std::vector<Operand>& operands) {
  double sum = 0;
  for (const Operand& operand : operands) sum += operand.bytes();
  return sum;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

OperatorCost product_cost(const OperatorCall& call, size_t first) {
  const Operand& left = operand_at(call.inputs, first);
  const Operand& right = operand_at(call.inputs, first + 1);
  if (left.sizes.empty() || right.sizes.empty()) return {WorkKind::product};
  Operand result{left.type, left.sizes};
  result.sizes.back() = right.sizes.size() > 1 ? right.size(-1) : 1;
  if (operand_at(call.outputs, 0).is_tensor()) result = call.outputs[0];
  const double columns = right.sizes.size() > 1 ? static_cast<double>(right.size(-1)) : 1;
  return {.kind = WorkKind::product,
          .flops = 2 * left.elements() * columns,
          .needed = left.type.starts_with('c') ? 4.0 : 1.0,
          .bytes = left.bytes() + right.bytes() + result.bytes(),
          .result = result};
}

OperatorCost convolution_cost(const OperatorCall& call, std::string_view name) {
  const auto input = [&](size_t index) -> const Operand& { return operand_at(call.inputs, index); };
  if (call.outputs.empty()) return {WorkKind::convolution};
  OperatorCost cost{.kind = WorkKind::convolution, .bytes = bytes_in(call.inputs) + bytes_in(call.outputs)};
  if (name == "convolution_backward") {
    const double gradients = (call.outputs[0].is_tensor() ? 1 : 0) + (operand_at(call.outputs, 1).is_tensor() ? 1 : 0);
    cost.flops = gradients * convolution_flops(input(input(7).flag == true ? 1 : 0), input(2));
  } else {
    cost.flops = convolution_flops(contains(name, "transpose") ? input(0) : call.outputs[0], input(1));
  }
  return cost;
}

struct AttentionSchema {
  std::string_view name;
  size_t query;  ///< The key and the value follow it.
  int sequence_axis;
  size_t causal;  ///< The position of that flag.
};

constexpr size_t kNoFlag = 99;
constexpr AttentionSchema kAttentionSchemas[] = {
    {"aten::_flash_attention_forward", 0, -3, 8},
    {"aten::_flash_attention_backward", 1, -3, 11},
    {"aten::_efficient_attention_forward", 0, -3, kNoFlag},
    {"aten::_efficient_attention_backward", 1, -3, kNoFlag},
    {"aten::_cudnn_attention_forward", 0, -2, 10},
    {"aten::_cudnn_attention_backward", 1, -2, 14},
    {"aten::_scaled_dot_product_cudnn_attention", 0, -2, 6},
    {"aten::_scaled_dot_product_cudnn_attention_backward", 1, -2, 14},
    {"aten::_scaled_dot_product_flash_attention_for_cpu", 0, -2, 4},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", 1, -2, 7},
    {"flash_attn::_flash_attn_forward", 0, -3, 5},
    {"flash_attn::_flash_attn_backward", 1, -3, 11},
};

// The backward pass makes the scores again, and has two products for each of the two of the forward pass.
OperatorCost attention_cost(const OperatorCall& call, const AttentionSchema& schema) {
  const Operand& query = operand_at(call.inputs, schema.query);
  const Operand& key = operand_at(call.inputs, schema.query + 1);
  const Operand& value = operand_at(call.inputs, schema.query + 2);
  // Sequences of different lengths are packed into three axes, and their lengths are on the GPU.
  if (query.sizes.size() != 4 || key.sizes.size() != 4 || query.size(-1) == 0) return {WorkKind::attention};
  const bool backward = schema.query == 1;
  const double scores =
      query.elements() / static_cast<double>(query.size(-1)) * static_cast<double>(key.size(schema.sequence_axis));
  const double widths = (static_cast<double>(query.size(-1)) * (backward ? 3 : 1)) +
                        (static_cast<double>(value.size(-1)) * (backward ? 2 : 1));
  const bool causal = operand_at(call.inputs, schema.causal).flag == true &&
                      query.size(schema.sequence_axis) == key.size(schema.sequence_axis);
  return {.kind = WorkKind::attention,
          .flops = 2 * scores * widths,
          .needed = causal ? 0.5 : 1,
          .bytes = ((2 * query.bytes()) + key.bytes() + value.bytes()) * (backward ? 2 : 1)};
}

/// Of an operator that is no product. Unknown where it depends on the data.
Reading bytes_moved(const OperatorCall& call, std::string_view name) {
  const double first = operand_at(call.inputs, 0).bytes();
  const double inputs = bytes_in(call.inputs);
  if (inputs == 0 || std::ranges::count(call.inputs, "x", &Operand::type) > 0) return {};
  if (name == "copy_") return inputs;
  if (is_one_of(name, {"fill_", "zero_", "uniform_", "normal_", "bernoulli_", "random_", "_foreach_zero_"}))
    return first;
  // They read and write the weights and their state, and read the gradients.
  if (name.starts_with("_fused_") && name.ends_with('_')) return (2 * inputs) - first;
  if (is_one_of(name, {"index", "index_select", "gather", "embedding", "take", "_unsafe_index"}))
    return call.outputs.empty() ? Reading() : Reading(2 * bytes_in(call.outputs));
  if (call.kernel_kind == WorkKind::indexing || contains_any(name, {"nll_loss", "sparse", "embedding"})) return {};
  if (name.ends_with('_')) return inputs + first;
  if (!call.outputs.empty()) return inputs + bytes_in(call.outputs);
  const auto largest = std::ranges::max_element(call.inputs, {}, &Operand::bytes);
  return call.kernel_kind == WorkKind::reduction || call.kernel_kind == WorkKind::other ? inputs
                                                                                        : inputs + largest->bytes();
}

OperatorCost pytorch_cost(const OperatorCall& call) {
  if (const auto* schema = std::ranges::find(kAttentionSchemas, call.name, &AttentionSchema::name);
      schema != std::end(kAttentionSchemas))
    return attention_cost(call, *schema);
  if (!call.name.starts_with("aten::")) return {};
  const std::string_view name = call.name.substr(call.name.find("::") + 2);
  if (is_one_of(name, {"mm", "bmm", "mv", "_scaled_mm", "_int_mm"})) return product_cost(call, 0);
  if (is_one_of(name, {"addmm", "addmm_", "baddbmm", "baddbmm_", "addmv", "addmv_", "_addmm_activation"}))
    return product_cost(call, 1);
  if (starts_with_any(name, {"cudnn_convolution", "_conv_depthwise", "conv_depthwise", "slow_conv",
                             "_slow_conv2d_forward", "mkldnn_convolution", "convolution_backward"}))
    return convolution_cost(call, name);
  if (multiplies_matrices(call.kernel_kind)) return {};
  const WorkKind kind = contains_any(name, {"batch_norm", "layer_norm", "group_norm", "rms_norm"})
                            ? WorkKind::normalization
                        : name == "copy_" ? WorkKind::copy
                                          : WorkKind::other;
  return {.kind = kind, .bytes = bytes_moved(call, name)};
}

}  // namespace

Framework pytorch() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "torch/_dynamo/convert_frame"},
      // This file also has the closures through which compiled code runs.
      {Role::compiling, "torch/_inductor/compile_fx", "*compile*"},
      {Role::compiling, "torch/_inductor/async_compile"},
      {Role::compiling, "torch/_inductor/runtime/benchmarking"},
      {Role::compiling, "", "*[(]dynamo_timed)"},
      {Role::compiling, "/torch/__init__.py", "compile"},
      {Role::compiling, "torch/_inductor/runtime/triton_heuristics.py", "@(autotune_to_one_config|precompile)"},
      {Role::compiling, "torch/_inductor/cudagraph_trees.py", "@(record_function|run_eager)"},
      {Role::building, "torch/_functorch/_aot_autograd/graph_compile.py"},
      {Role::building, "torch/_functorch/aot_autograd.py", "create_aot_dispatcher_function"},
      {Role::building, "torch/_inductor/compile_fx.py", "fx_codegen_and_compile"},
      {Role::building, "torch/_inductor/runtime/benchmarking"},
      {Role::loading_data, "torch/utils/data/"},
      {Role::loading_data, "", "enumerate(DataLoader)*"},
      {Role::dispatching, "/torch/nn/"},
      {Role::dispatching, "/torch/optim/"},
      {Role::dispatching, "/torch/autograd/"},
      {Role::dispatching, "/torch/_ops.py"},
      {Role::dispatching, "/torch/overrides.py"},
      {Role::dispatching, "/torch/amp/"},
      {Role::dispatching, "/torch/_dynamo/eval_frame.py"},
      {Role::dispatching, "/torch/_functorch/_aot_autograd/"},
      {Role::dispatching, "/torch/_inductor/"},
      {Role::driving_gpu, "-packages/torch/"},
      {Role::driving_gpu, "-packages/torchvision/ops/"},
      {.role = Role::driving_gpu, .library = "libtorch"},
      {Role::blocking_collective, "torch/distributed/distributed_c10d.py"},
      {Role::data_parallel, "torch/nn/parallel/distributed.py"},
      {Role::backward, "torch/autograd/__init__.py", "backward"},
      {Role::model, "torch/nn/modules/module.py", "_?(wrapped_)call_impl"},
      {Role::model, "torch/_dynamo/eval_frame.py", "compile_wrapper"},
      {Role::optimizing, "/torch/optim/", "@(step|_single_tensor_*|_multi_tensor_*|_fused_*)"},
      {Role::updating, "torch/optim/optimizer.py", "wrapper"},
      {Role::restoring_state, "torch/optim/optimizer.py", "load_state_dict"},
      {Role::updating, "", "Optimizer.step#*"},
      {Role::saving, "torch/serialization.py", "save"},
      {Role::saving, "torch/distributed/checkpoint/state_dict_saver.py"},
      {Role::loading_weights, "torch/serialization.py", "load"},
      {Role::loading_weights, "torch/distributed/checkpoint/state_dict_loader.py"},
      {Role::loading_weights, "torch/nn/modules/module.py", "load_state_dict"},
      {Role::setting_up, "torch/nn/modules/module.py", "@(_apply|apply)"},
      {Role::setting_up, "torch/nn/modules/", "__init__"},
      {Role::setting_up, "torch/nn/init.py"},
      {Role::synchronizing, "/torch/cuda/", "synchronize"},
      {Role::making_batches, "torch/utils/data/_utils/fetch.py"},
      {Role::managing_workers, "torch/utils/data/dataloader.py", "@(_get_iterator|_shutdown_workers)"},
      {Role::receiving_batches, "torch/multiprocessing/reductions.py"},
      {Role::wrapping, "torch/nn/modules/module.py", "_call_impl"},
      {Role::wrapping, "torch/autograd/graph.py", "_engine_run_backward"},
  };
  static constexpr KernelRule kKernels[] = {
      {WorkKind::fused, "triton_poi_"},
      {WorkKind::fused, "triton_red_"},
      {WorkKind::fused, "triton_per_"},
      {WorkKind::fused, "triton_for_"},
      {WorkKind::optimizer, "fusedadam"},
      {WorkKind::optimizer, "fusedsgd"},
      {WorkKind::optimizer, "fusedadagrad"},
      {WorkKind::optimizer, "adamfunctor"},
      {WorkKind::optimizer, "lambstage"},
      {WorkKind::reduction, "lpnorm"},
      {WorkKind::reduction, "native::reduce_kernel"},
      {WorkKind::indexing, "index_elementwise"},
      {WorkKind::indexing, "scatter_gather"},
      {WorkKind::indexing, "indexselect"},
      {WorkKind::indexing, "indexfunc"},
      {WorkKind::indexing, "indexing_backward"},
      {WorkKind::indexing, "embedding_backward"},
      {WorkKind::indexing, "vectorized_gather"},
      {WorkKind::indexing, "nll_loss"},
      {WorkKind::copy, "copy_kernel_cuda"},
      {WorkKind::copy, "catarraybatchedcopy"},
      {WorkKind::elementwise, "elementwise_kernel"},
      {WorkKind::elementwise, "multi_tensor_apply_kernel"},
      {WorkKind::elementwise, "fused_dropout_kernel"},
      {WorkKind::normalization, "gammabetabackward"},
      {WorkKind::normalization, "rowwisemoments"},
  };
  static constexpr Words<Generated> kGenerated[] = {
      {Generated::fusion, "triton_poi_ triton_red_ triton_per_ triton_for_ triton_unk_"},
      {Generated::product, "triton_tem_ triton_mm triton_bmm triton_convolution"},
  };
  static constexpr Words<Says> kWords[] = {
      {Says::double_precision, ".double cdouble DoubleTensor"},
      {Says::waits_for_gpu, ".item() .cpu() .tolist()"},
      {Says::blocks_for_ranks, ".wait()"},
  };
  static constexpr Phrase kPhrases[] = {
      {"more-workers", "Give the DataLoader num_workers={workers} or more"},
      {"stabilize-shapes",
       "Pad inputs to a few shapes, or pass dynamic=True to torch.compile. TORCH_LOGS=recompiles says what changed."},
      {"keep-compile-cache",
       "Keep TORCHINDUCTOR_CACHE_DIR from run to run; its default, under /tmp, is lost with each container."},
      {"compile-less", "Compile only the block that repeats, as with layer.compile(), and not the whole model."},
      {"save-in-background",
       "Save with torch.distributed.checkpoint.async_save, or copy the state to the host and write it in another "
       "thread; or save less often."},
      {"load-weights-faster",
       "Keep the weights on a local disk as safetensors, build the model on the meta device, and load straight to the "
       "GPU."},
      {"pad-shapes",
       "{@few-shapes}[{?cudnn}{?tunes} Or set torch.backends.cudnn.benchmark = False.|{?cudnn}{?attention} Or choose "
       "an attention kernel that needs no plan: torch.backends.cuda.enable_cudnn_sdp(False).]"},
      {"workers-once", "Give the DataLoader persistent_workers=True, and create it once"},
      {"graph-the-rest",
       "Move these operations into the function that is compiled or captured, or capture them as a second graph."},
      {"use-graphs",
       "Replay the step as a CUDA graph, as torch.compile(mode=\"reduce-overhead\") does, or use a larger "
       "batch.{@batch-may-fit}"},
      {"read-back-less",
       "Keep the value on the GPU and read it once in many steps: .item(), .cpu(), print() and `if tensor` all wait."},
      {"keep-buffers",
       "Take torch.cuda.empty_cache() out of the loop. If it is not there, the cache is running out: try "
       "PYTORCH_ALLOC_CONF=expandable_segments:True."},
      {"pin-memory",
       "[{?upload}Pin the tensor once with pin_memory(), or set pin_memory=True in the DataLoader, and copy with "
       "non_blocking=True.|Do the next calculation on the GPU, and copy only its result. If the host needs it all, "
       "copy into a reused tensor made with pin_memory=True, with non_blocking=True.]"},
      {"gather-copies",
       "[{?upload}Build one tensor on the host, and move that to the GPU.|Read the whole tensor once, with .tolist() "
       "or .cpu(), or keep the logic on the GPU: each .item() and `if tensor` is a copy.]"},
      {"launch-more-blocks",
       "In a kernel of your own, launch more blocks; otherwise do many such operations in one call, or use a larger "
       "batch.{@batch-may-fit}"},
      {"allow-tf32",
       "Allow TF32 with torch.set_float32_matmul_precision(\"high\") and torch.backends.cudnn.allow_tf32 = True, or "
       "use torch.autocast with bfloat16."},
      {"use-half-precision", "Run the model under torch.autocast(\"cuda\", torch.{dtype})."},
      {"fuse-kernels",
       "Compile the model, or only that part, with torch.compile; or call a fused operator where there is one, such as "
       "F.gelu, F.rms_norm or F.layer_norm."},
      {"fuse-attention",
       "Call F.scaled_dot_product_attention, in half precision and with need_weights=False in nn.MultiheadAttention; "
       "in "
       "Transformers, pass attn_implementation=\"sdpa\"."},
      {"allow-flash-attention",
       "Pass is_causal=True or no mask in place of attn_mask, and leave the FlashAttention and cuDNN backends of "
       "scaled_dot_product_attention enabled. For any other mask, use flex_attention."},
      {"channels-last",
       "Give the model and its inputs .to(memory_format=torch.channels_last), or channels_last_3d for volumes, and "
       "take "
       "out any .contiguous() between the layers."},
      {"use-single-precision",
       "Cast the float64 data with .float()[{?products}, and allow TF32 with "
       "torch.set_float32_matmul_precision(\"high\")]. Tensors that come from NumPy are float64 unless it was told "
       "otherwise."},
      {"fuse-optimizer", "Pass fused=True to Adam, AdamW or SGD; put any other optimizer's step under torch.compile."},
      {"keep-activations",
       "Take torch.utils.checkpoint, or gradient_checkpointing, off [{fitting} of the layers|the model]."},
      {"move-to-gpu", "Move the model and its data with .to(\"cuda\"), and check torch.cuda.is_available()."},
      {"drop-graphs",
       "A tensor that is kept holds its whole graph. Keep loss.item() or output.detach(), and run evaluation under "
       "torch.no_grad()."},
      {"let-go", "Drop those tensors before the next round, or keep them on the host with .cpu()."},
      {"expand-segments", "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, which lets the free pieces join."},
      {"shrink-model",
       "Load the model in bfloat16, use an 8-bit optimizer or train fewer parameters, or shard it with FSDP. Pass "
       "fused=True to an optimizer whose step runs out."},
      {"smaller-batch",
       "Use a smaller batch and accumulate gradients, or use torch.autocast or torch.utils.checkpoint. Where nothing "
       "is trained, use torch.no_grad()."},
      {"allocator", "PyTorch"},
      {"memory.reserved",
       "That is reserved by PyTorch's cache; torch.cuda.max_memory_allocated() gives the real need."},
      {"annotation", "record_function"},
  };
  return {.name = "pytorch",
          .package = "/torch/",
          .profiler = "torch.profiler",
          .allocator = Allocator::caches,
          .cache_switch = "PYTORCH_NO_CUDA_MEMORY_CACHING",
          .allocator_settings = "PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF",
          .expanding_setting = "expandable_segments:*True",
          .frames = kFrames,
          .is_optimizer_kernel = updates_weights,
          .kernels = kKernels,
          .generated_kernels = kGenerated,
          .generic_functors =
              "BinaryFunctor AUnaryFunctor BUnaryFunctor ReduceOp func_wrapper_t gpu_kernel_impl "
              "gpu_kernel_impl_nocast TensorListMetadata",
          .mark_kernel = mark_torch_kernel,
          .operator_scope = "aten::",
          .wrapped_modules = "_orig_mod _fsdp_wrapped_module _checkpoint_wrapped_module",
          .source_words = kWords,
          .cost_of = pytorch_cost,
          .phrases = kPhrases};
}

}  // namespace gpuwhy
