"""A few lines of ctypes over the fake driver, for the programs that the tests record. Times are in microseconds."""

import contextlib
import ctypes
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p

driver = ctypes.CDLL("libcuda.so.1")
_functions = {}
_graphs = {}

# The runtime's functions that the fake has, by the driver's that they call.
_RUNTIME = {
    "cuLaunchKernel": "cudaLaunchKernel",
    "cuGraphLaunch": "cudaGraphLaunch",
    "cuMemAlloc_v2": "cudaMalloc",
    "cuMemFree_v2": "cudaFree",
    "cuCtxSynchronize": "cudaDeviceSynchronize",
    "cuStreamSynchronize": "cudaStreamSynchronize",
    "cuEventRecord": "cudaEventRecord",
    "cuStreamWaitEvent": "cudaStreamWaitEvent",
}


def _made_by(function, *arguments):
    handle = c_void_p()
    status = function(byref(handle), *arguments)
    if status:
        raise MemoryError(f"CUDA error {status}")
    return handle


def init(device=0, runtime=False):
    """With `runtime`, the functions here go through the runtime API, as those of most programs do."""
    if runtime:
        library = ctypes.CDLL(os.path.join(os.environ["FAKE_GPU_LIBRARIES"], "cudart", "libcudart.so.13"))
        for name, in_runtime in _RUNTIME.items():
            setattr(driver, name, getattr(library, in_runtime))
    assert driver.cuInit(0) == 0
    driver.cuCtxSetCurrent(_made_by(driver.cuDevicePrimaryCtxRetain, device))


def launch(name, microseconds, stream=None, blocks=4096, threads=256):
    if name not in _functions:
        _functions[name] = _made_by(driver.cuModuleGetFunction, None, name.encode())
    length = c_uint64(int(microseconds * 1000))
    parameters = (c_void_p * 1)(ctypes.addressof(length))
    driver.cuLaunchKernel(_functions[name], blocks, 1, 1, threads, 1, 1, 0, stream, parameters, None)


def launch_graph(microseconds, stream=None, nodes=1):
    """Each node takes that long."""
    if (microseconds, nodes) not in _graphs:
        lengths = c_uint64(nodes), c_uint64(int(microseconds * 1000))
        _graphs[microseconds, nodes] = _made_by(driver.fake_cuda_make_graph, *lengths)
    assert driver.cuGraphLaunch(_graphs[microseconds, nodes], stream) == 0


@contextlib.contextmanager
def capture(stream):
    driver.cuStreamBeginCapture_v2(stream, 0)
    yield
    assert driver.cuStreamEndCapture(stream, None) == 0


def reset():
    driver.cuDevicePrimaryCtxReset_v2(0)
    init()


def load_module():
    _made_by(driver.cuModuleLoadData, b"")


def allocate(size):
    return _made_by(driver.cuMemAlloc_v2, c_size_t(size))


def allocate_pinned(size):
    return _made_by(driver.cuMemAllocHost_v2, c_size_t(size))


def allocate_managed(size):
    return _made_by(driver.cuMemAllocManaged, c_size_t(size), 1)


def migrate(size, to_host=False, prefetch=False):
    """Pages of managed memory move: at the program's request, or else by the driver's guess after a fault."""
    driver.fake_cuda_migrate(c_uint64(size), ctypes.c_bool(to_host), 1 if prefetch else 3)


def free(address):
    driver.cuMemFree_v2(address)


def upload(size, host=None, stream=None):
    """From pageable memory, unless `host` is from allocate_pinned."""
    driver.cuMemcpyHtoDAsync_v2(None, host, c_size_t(size), stream)


def download(size, host=None, stream=None):
    driver.cuMemcpyDtoHAsync_v2(host, None, c_size_t(size), stream)


def copy_to_peer(size, source, destination):
    contexts = [_made_by(driver.cuDevicePrimaryCtxRetain, device) for device in (source, destination)]
    driver.cuMemcpyPeerAsync(None, contexts[1], None, contexts[0], c_size_t(size), None)


def memset(size, stream=None):
    driver.cuMemsetD8Async(None, 0, c_size_t(size), stream)


def stream(blocking=True):
    return _made_by(driver.cuStreamCreate, 0 if blocking else 1)


def record_event(stream=None):
    event = _made_by(driver.cuEventCreate, 0)
    driver.cuEventRecord(event, stream)
    return event


def wait_event(stream, event):
    driver.cuStreamWaitEvent(stream, event, 0)


def synchronize(stream=None):
    driver.cuStreamSynchronize(stream) if stream else driver.cuCtxSynchronize()


@contextlib.contextmanager
def nvtx_range(name):
    tracer = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
    tracer.gpuwhy_push_range(b"", name.encode())
    yield
    tracer.gpuwhy_pop_range(b"")
