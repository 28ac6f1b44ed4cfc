"""Bounds the thread pools of OpenMP and of the BLAS libraries."""

from __future__ import annotations

from collections.abc import Mapping

from ..remedy import Remedy


class Threads(Remedy):
    name = "threads"
    answers = ("fewer-threads", "raise-cpu-quota")
    frameworks = ()
    default = 1

    def environment(self, given: Mapping[str, str]) -> dict[str, str | None]:
        """MKL and OpenBLAS follow OpenMP's variable unless their own is set."""
        own = [name for name in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS") if name in given]
        return dict.fromkeys(["OMP_NUM_THREADS", *own], str(self.number))
