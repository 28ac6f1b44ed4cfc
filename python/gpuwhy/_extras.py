"""The packages that only some features need."""

from importlib import import_module
from typing import Any


def need(package: str, purpose: str) -> Any:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(f"{purpose} needs {package}: pip install {package}", name=package) from None
