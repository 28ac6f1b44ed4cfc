"""Fuses kernels with torch.compile. Where a model repeats a block, only the block is compiled, which is far quicker."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from ..models import Call, Layer, compiled, on_model
from ..remedy import NUMERICS, Remedy


class Compile(Remedy):
    name = "compile"
    answers = ("fuse-kernels",)
    may_help = ("use-graphs",)
    changes = NUMERICS
    compiles = True

    def install(self) -> None:
        on_model(self._wrap, Layer.COMPILER)

    def _wrap(self, model: Any, call: Call) -> Call | None:
        torch = sys.modules["torch"]
        if any(part._compiled_call_impl or hasattr(part, "_orig_mod") for part in model.modules()):
            return None
        if type(model).__module__.startswith("torch.nn.") and not list(model.children()):
            return None  # One layer has nothing to fuse.
        blocks = list(self._repeated_blocks(torch, model))
        if not blocks:
            self.note("once, before this runs: model = torch.compile(model)")
            return compiled(call)
        for block in blocks:
            block.compile()
        names = " and ".join(sorted({type(block).__name__ for block in blocks}))
        self.note(f"once, before this runs: call .compile() on each {names} of the model")
        return None

    def _repeated_blocks(self, torch: Any, module: Any) -> Iterator[Any]:
        children = list(module.children())
        repeats = isinstance(module, (torch.nn.ModuleList, torch.nn.Sequential)) and len(set(map(type, children))) == 1
        # Module.compile does nothing for PyTorch's own classes.
        if repeats and len(children) > 1 and not type(children[0]).__module__.startswith("torch.nn."):
            yield from children
        else:
            for child in children:
                yield from self._repeated_blocks(torch, child)
