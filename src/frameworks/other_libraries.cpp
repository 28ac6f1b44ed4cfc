// Libraries of which only a frame or two are known, and the words that many share.
#include "frameworks/framework.hpp"

namespace gpuwhy {

Framework other_libraries() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "triton/compiler/"},
      {Role::compiling, "triton/testing.py"},
      {Role::building, "triton/backends/nvidia/compiler.py", "make_*"},
      {Role::dispatching, "/triton/runtime/jit.py"},
      {Role::compiling, "numba/core/compiler"},
      {Role::compiling, "numba/cuda/compiler"},
      {Role::compiling, "numba/cuda/core/compiler"},
      {Role::compiling, "", "nvrtcCompile*"},
      {.role = Role::compiling, .library = "libnvrtc"},
      {.role = Role::compiling, .library = "libnvidia-ptxjitcompiler"},
      {.role = Role::compiling, .library = "libnvJitLink"},
      {.role = Role::driving_gpu, .library = "libcu"},
      {.role = Role::driving_gpu, .library = "libnv"},
      {.role = Role::driving_gpu, .library = "libnccl"},
      {Role::driving_gpu, "", "@(cuda[A-Z]*|__cuda*|libcudart*|__device_stub_*)"},
      {Role::driving_gpu, "/numba/cuda/"},
      {Role::driving_gpu, "/pycuda/"},
      {Role::driving_gpu, "-packages/warp/"},
      {Role::loading_data, "nvidia/dali/"},
      {Role::loading_data, "-packages/webdataset/"},
      {Role::loading_data, "-packages/grain/"},
      {Role::loading_data, "-packages/ffcv/"},
      {Role::loading_data, "ray/data/"},
      {Role::evaluating, "lightning*/loops/evaluation_loop.py", "run"},
      {Role::saving, "lightning*/trainer/trainer.py", "save_checkpoint"},
      {Role::saving, "lightning*/callbacks/model_checkpoint.py", "@(_save|_remove)_checkpoint"},
      {Role::saving, "/deepspeed/runtime/engine.py", "save_checkpoint"},
      {Role::optimizing, "/deepspeed/ops/"},
      {Role::optimizing, "/apex/multi_tensor_apply/"},
      {Role::awaiting, "-packages/zmq/"},
      {Role::blocking_collective, "/horovod/"},
      {.role = Role::spinning_collective, .library = "libmpi"},
      {.role = Role::spinning_collective, .library = "libgloo"},
  };
  static constexpr Words<Generated> kGenerated[] = {
      {Generated::product, "fused_moe_kernel _attn_fwd _attn_bwd _matmul_ogs _w8a8_block_"},
  };
  static constexpr Words<Says> kWords[] = {
      {Says::double_precision, "float64 complex128 fp64 64-true"},
      {Says::waits_for_gpu, "synchronize"},
      // mpi4py's methods. Those in lower case are left out where other libraries have the name too.
      {Says::spins_for_ranks,
       ".Allreduce( .Allgather .Alltoall .Barrier( .Bcast( .Gather .Reduce( .Reduce_scatter .Scatter .Sendrecv .Wait( "
       ".Waitall( .allreduce( .allgather( .alltoall( .barrier( .bcast( .sendrecv("},
  };
  return {.frames = kFrames, .generated_kernels = kGenerated, .source_words = kWords};
}

}  // namespace gpuwhy
