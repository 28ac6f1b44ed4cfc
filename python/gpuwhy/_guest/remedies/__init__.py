"""The remedies. Each module here has one, named as the module is with dashes for underscores."""

from __future__ import annotations

import importlib
import os

from ..remedy import Remedy


def names() -> list[str]:
    files = sorted(os.listdir(os.path.dirname(__file__)))
    return [file[:-3].replace("_", "-") for file in files if file.endswith(".py") and not file.startswith("_")]


def named(name: str) -> type[Remedy]:
    if name not in names():
        raise ValueError(f"'{name}' is not a remedy. There are: {', '.join(names())}")
    module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    remedy: type[Remedy] = next(item for item in vars(module).values() if getattr(item, "name", None) == name)
    return remedy


def parse(text: str) -> list[Remedy]:
    """From a list such as `workers=8,autocast`."""
    remedies = []
    for word in filter(None, map(str.strip, text.split(","))):
        name, has_number, number = word.partition("=")
        remedy = named(name.strip())
        if has_number and remedy.default is None:
            raise ValueError(f"the remedy {remedy.name} takes no number")
        if has_number and not (number.strip().isdecimal() and int(number) > 0):
            raise ValueError(f"the remedy {remedy.name} needs a whole number above 0, as in {remedy()}")
        remedies.append(remedy(int(number) if has_number else None))
    return remedies
