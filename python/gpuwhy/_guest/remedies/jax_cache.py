"""Keeps what XLA compiles from one run to the next."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..remedy import Remedy


class JaxCache(Remedy):
    name = "jax-cache"
    may_help = ("keep-compile-cache", "compile-less")
    frameworks = ("jax",)
    shortens_start_up = True

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        return {"JAX_COMPILATION_CACHE_DIR": given.get("JAX_COMPILATION_CACHE_DIR", os.path.expanduser("~/.cache/jax"))}
