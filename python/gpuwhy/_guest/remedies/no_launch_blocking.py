"""Lets launches return at once, also where the program itself sets CUDA_LAUNCH_BLOCKING."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..hooks import replace
from ..models import Call
from ..remedy import Remedy

_VARIABLE = "CUDA_LAUNCH_BLOCKING"


class NoLaunchBlocking(Remedy):
    name = "no-launch-blocking"
    answers = ("unset-launch-blocking",)
    frameworks = ()

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        return {_VARIABLE: None} if _VARIABLE in given else {}

    def install(self) -> None:
        replace(os, "putenv", self._put)

    def _put(self, original: Call, name: Any, value: Any, /) -> None:
        if os.fsdecode(name) == _VARIABLE:
            self.note(f"take out the setting of {_VARIABLE}")
        else:
            original(name, value)
