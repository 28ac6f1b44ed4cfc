#include "frameworks/framework.hpp"

namespace gpuwhy {

Framework pytorch() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "torch/_dynamo/convert_frame"},
      {Role::compiling, "torch/_inductor/compile_fx"},
      {Role::compiling, "torch/_inductor/async_compile"},
      {Role::compiling, "torch/_inductor/runtime/benchmarking"},
      {Role::compiling, "", "*[(]dynamo_timed)"},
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
      {Role::blocking_collective, "torch/distributed/distributed_c10d.py"},
      {Role::data_parallel, "torch/nn/parallel/distributed.py"},
      {Role::backward, "torch/autograd/__init__.py", "backward"},
  };
  static constexpr Phrase kPhrases[] = {
      {"more-workers", "Give the DataLoader num_workers={workers} or more"},
      {"stabilize-shapes",
       "Pad inputs to a few shapes, or pass dynamic=True to torch.compile. TORCH_LOGS=recompiles says what changed."},
      {"use-graphs",
       "Replay the step as a CUDA graph, as torch.compile(mode=\"reduce-overhead\") does, or use a larger batch."},
      {"read-back-less",
       "Keep the value on the GPU and read it once in many steps: .item(), .cpu(), print() and `if tensor` all wait."},
      {"keep-buffers",
       "Take torch.cuda.empty_cache() out of the loop. If it is not there, the cache is running out: try "
       "PYTORCH_ALLOC_CONF=expandable_segments:True."},
      {"pin-memory",
       "[{?upload}Pin the tensor once with pin_memory(), or set pin_memory=True in the DataLoader, and copy with "
       "non_blocking=True.|Copy into a reused tensor made with pin_memory=True, with non_blocking=True.]"},
      {"launch-more-blocks",
       "Use a larger batch, or do many such operations in one call; in a kernel of your own, launch more blocks."},
      {"allow-tf32",
       "Allow TF32 with torch.set_float32_matmul_precision(\"high\") and torch.backends.cudnn.allow_tf32 = True, or "
       "use torch.autocast with bfloat16."},
      {"use-half-precision", "Run the model under torch.autocast(\"cuda\", torch.{dtype})."},
      {"move-to-gpu", "Move the model and its data with .to(\"cuda\"), and check torch.cuda.is_available()."},
      {"memory.reserved",
       "That is reserved by PyTorch's cache; torch.cuda.max_memory_allocated() gives the real need."},
      {"annotation", "record_function"},
  };
  return {.name = "pytorch",
          .package = "/torch/",
          .profiler = "torch.profiler",
          .allocator = Allocator::caches,
          .cache_switch = "PYTORCH_NO_CUDA_MEMORY_CACHING",
          .frames = kFrames,
          .phrases = kPhrases};
}

}  // namespace gpuwhy
