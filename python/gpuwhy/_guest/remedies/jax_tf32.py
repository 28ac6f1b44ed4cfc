"""Keeps JAX's products at its default precision, which uses the tensor cores."""

from __future__ import annotations

from collections.abc import Mapping

from ..hooks import after_import, replace
from ..models import Call
from ..remedy import NUMERICS, Remedy

_SETTING = "jax_default_matmul_precision"


class JaxTf32(Remedy):
    name = "jax-tf32"
    answers = ("allow-tf32",)
    may_help = ("use-half-precision",)
    frameworks = ("jax",)
    changes = NUMERICS

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        return {_SETTING.upper(): None} if _SETTING.upper() in given else {}

    def install(self) -> None:
        after_import("jax", lambda jax: replace(jax.config, "update", self._update))

    def _update(self, original: Call, /, name: str, val: object) -> None:
        if name == _SETTING:
            self.note(f"take out the setting of {_SETTING}")
        else:
            original(name, val)
