"""Makes a trial repeatable, and keeps it out of experiment trackers."""

from __future__ import annotations

import os
import random
from typing import Any

from . import journal
from .hooks import after_import, edit_arguments

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "OFFLINE",
    "CLEARML_OFFLINE_MODE": "1",
}


def mlflow_store(folder: str) -> str:
    return f"sqlite:///{folder}/mlflow.db"


def prepare() -> None:
    """A program's own seeds come later, and so they hold. What it tells a tracker outranks the tracker's variables."""
    seed = journal.rank()
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    after_import("torch", lambda torch: torch.manual_seed(seed))
    after_import("wandb", lambda wandb: edit_arguments(wandb, "init", lambda given: given.update(mode="disabled")))
    after_import("mlflow", _redirect_mlflow)
    for name in ("torch", "jax"):
        after_import(name, lambda module: journal.write("framework", name=module.__name__))


def _redirect_mlflow(mlflow: Any) -> None:
    store = mlflow_store(os.path.dirname(journal.PATH or ""))
    edit_arguments(mlflow, "set_tracking_uri", lambda given: given.update(uri=store))
    edit_arguments(mlflow.MlflowClient, "__init__", lambda given: given.update(tracking_uri=store, registry_uri=store))
