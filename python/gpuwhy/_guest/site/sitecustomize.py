"""Python runs this first, since its folder is on PYTHONPATH. It starts the guest, then the file that it hides."""

import importlib.machinery
import importlib.util
import os
import sys

here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != here]


def load(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


try:
    if sys.version_info >= (3, 9):  # noqa: UP036  The program may start any Python.
        package = os.path.join(os.path.dirname(here), "__init__.py")
        load(importlib.util.spec_from_file_location("gpuwhy_guest", package))
        importlib.import_module("gpuwhy_guest.start").start()
finally:
    load(importlib.machinery.PathFinder.find_spec("sitecustomize"))
