// Libraries of which only a frame or two are known.
#include "frameworks/framework.hpp"

namespace gpuwhy {

Framework other_libraries() {
  static constexpr FrameRule kFrames[] = {
      {Role::compiling, "triton/compiler/"},
      {Role::compiling, "triton/testing.py"},
      {Role::dispatching, "/triton/runtime/jit.py"},
      {Role::compiling, "numba/core/compiler"},
      {Role::compiling, "numba/cuda/compiler"},
      {Role::compiling, "numba/cuda/core/compiler"},
      {Role::compiling, "", "nvrtcCompile*"},
      {.role = Role::compiling, .library = "libnvrtc"},
      {.role = Role::compiling, .library = "libnvidia-ptxjitcompiler"},
      {.role = Role::compiling, .library = "libnvJitLink"},
      {Role::loading_data, "nvidia/dali/"},
      {Role::loading_data, "-packages/webdataset/"},
      {Role::loading_data, "-packages/grain/"},
      {Role::loading_data, "-packages/ffcv/"},
      {Role::loading_data, "ray/data/"},
      {Role::awaiting, "-packages/zmq/"},
      {Role::blocking_collective, "/horovod/"},
      {.role = Role::spinning_collective, .library = "libmpi"},
      {.role = Role::spinning_collective, .library = "libgloo"},
  };
  return {.frames = kFrames};
}

}  // namespace gpuwhy
