"""NVStatsRecorder's Keras callbacks. `sudo_password` is neither used nor kept."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from gpuwhy.callbacks._training import end_with_the_loop
from gpuwhy.nvstatsrecorder.recorders import NVLinkStatsRecorder, NVStatsRecorder

# A program that uses TensorFlow gets its Keras, which TF_USE_LEGACY_KERAS can make Keras 2.
_keras: Any = getattr(sys.modules.get("tensorflow"), "keras", None) or import_module("keras")


class _Recording(_keras.callbacks.Callback):
    interval: float
    recorder: NVStatsRecorder | NVLinkStatsRecorder
    data: dict[str, Any]

    def _start(self, recorder: NVStatsRecorder | NVLinkStatsRecorder) -> None:
        self.recorder = recorder.start(self.interval)
        if recorder.run is not None:
            end_with_the_loop(recorder.run)

    def on_train_end(self, logs: Any = None) -> None:
        self.recorder.stop()
        self.data = self.recorder.get_data()


class NVStats(_Recording):
    """Records one GPU during `fit`. Afterwards, `data` has the readings and `recorder` can plot them."""

    def __init__(
        self, gpu_index: int = 0, interval: float = 1, tensor_util: bool = False, sudo_password: object = ""
    ) -> None:
        super().__init__()
        self.gpu_index = int(gpu_index)
        self.interval = float(interval)
        self.tensor_util = tensor_util

    def on_train_begin(self, logs: Any = None) -> None:
        self._start(NVStatsRecorder(self.gpu_index, self.tensor_util))

    def on_train_end(self, logs: Any = None) -> None:
        super().on_train_end(logs)
        self.throttle_reasons = self.data["throttle_reasons"]
        print("[NVStats] GPU Throttle:", self.throttle_reasons)


class NVLinkStats(_Recording):
    """Records NVLink traffic during `fit`. Afterwards, `data` has the readings and `recorder` can plot them."""

    def __init__(self, sudo_password: object, gpus: Iterable[int], interval: float = 1.0, verbose: bool = True) -> None:
        super().__init__()
        self.gpu_list = list(map(int, gpus))
        self.interval = float(interval)
        if verbose:
            print("[NVLinkStats] Watching:", self.gpu_list)

    def on_train_begin(self, logs: Any = None) -> None:
        self._start(NVLinkStatsRecorder(None, self.gpu_list))
