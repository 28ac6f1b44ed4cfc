"""Keeps the program on the CPUs nearest to its GPU."""

from __future__ import annotations

from ..remedy import Remedy


class Bind(Remedy):
    name = "bind"
    answers = ("bind",)
    frameworks = ()
    run_flags = ("--bind",)
