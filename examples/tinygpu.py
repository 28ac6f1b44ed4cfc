"""Stands in for your framework, so that the example needs nothing but NVIDIA's driver."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

# Keeps its multiprocessor busy for the given time.
_KERNEL = b"""
.version 6.3
.target sm_50
.address_size 64
.visible .entry layer(.param .u64 nanoseconds) {
  .reg .u64 %end, %time;
  .reg .pred %more;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %time, %globaltimer;
  add.u64 %end, %end, %time;
spin:
  mov.u64 %time, %globaltimer;
  setp.lt.u64 %more, %time, %end;
  @%more bra spin;
  ret;
}"""
_MULTIPROCESSOR_COUNT = 16


class Gpu:
    """The first visible GPU. As in any framework, work is queued, and runs while Python goes on."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        context, module, self._kernel, self._blocks = c_void_p(), c_void_p(), c_void_p(), c_int()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuDeviceGetAttribute", byref(self._blocks), _MULTIPROCESSOR_COUNT, 0)
        self._call("cuModuleLoadData", byref(module), _KERNEL)
        self._call("cuModuleGetFunction", byref(self._kernel), module, b"layer")

    def allocate(self, size: int) -> None:
        self._call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(size))

    def compute(self, milliseconds: float) -> None:
        length = c_uint64(round(milliseconds * 1e6))
        arguments = (c_void_p * 1)(ctypes.addressof(length))
        self._call("cuLaunchKernel", self._kernel, self._blocks, 1, 1, 256, 1, 1, 0, None, arguments, None)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise RuntimeError(f"{function} failed with CUDA error {status}")
