"""What the frameworks that the program has already started say of their own state. Nothing here starts one."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any


def _torch(torch: Any) -> list[int]:
    if not torch.cuda.is_initialized():
        return []
    return [torch.cuda.max_memory_allocated(index) for index in range(torch.cuda.device_count())]


def _jax(jax: Any) -> list[int]:
    if not sys.modules["jax._src.xla_bridge"].backends_are_initialized():
        return []
    return [device.memory_stats()["peak_bytes_in_use"] for device in jax.local_devices() if device.platform == "gpu"]


def _tensorflow(tensorflow: Any) -> list[int]:
    if not sys.modules["tensorflow.python.eager.context"].context_safe()._initialized:
        return []
    config = tensorflow.config
    return [config.experimental.get_memory_info(gpu.name)["peak"] for gpu in config.list_logical_devices("GPU")]


_FRAMEWORKS = [("PyTorch", "torch", _torch), ("JAX", "jax", _jax), ("TensorFlow", "tensorflow", _tensorflow)]


def peaks() -> dict[str, int]:
    """For each framework, the most bytes that its tensors have held on one GPU since its own last reset."""
    found = {}
    for name, module, ask in _FRAMEWORKS:
        # Whatever goes wrong inside a framework must not cost the recording.
        with contextlib.suppress(Exception):
            if module in sys.modules and (peak := max(ask(sys.modules[module]), default=0)):
                found[name] = peak
    return found


_CAPTURING: dict[str, Callable[[Any], bool]] = {
    "torch": lambda torch: torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing(),
    "cupy": lambda cupy: cupy.cuda.get_current_stream().is_capturing(),
}


def is_capturing() -> bool:
    """Whether this thread is capturing a CUDA graph. Only the owner of a stream can ask the driver that."""
    for module, ask in _CAPTURING.items():
        with contextlib.suppress(Exception):
            if module in sys.modules and ask(sys.modules[module]):
                return True
    return False
