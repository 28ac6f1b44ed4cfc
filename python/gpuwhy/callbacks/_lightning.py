import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gpuwhy.callbacks._training import Training

# Lightning is published under two names, and a Trainer takes only callbacks of its own.
_NAMES = ("lightning.pytorch", "pytorch_lightning")
_IN_USE = [name for name in _NAMES if name in sys.modules] or [_NAMES[0 if find_spec("lightning") else 1]]
_Callback: Any = type("Callback", tuple(import_module(name).Callback for name in _IN_USE), {})


class LightningCallback(Training, _Callback):
    """For the Trainer of `lightning` or `pytorch_lightning`. `run` holds the recording afterwards."""

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer.global_rank if trainer.world_size > 1 else None)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin_epoch(trainer.current_epoch)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._begin_step()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._end_step()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end_epoch()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish(speaks=trainer.is_global_zero)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._finish(speaks=trainer.is_global_zero, raised=exception)
