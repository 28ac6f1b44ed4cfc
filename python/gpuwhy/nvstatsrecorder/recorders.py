"""NVStatsRecorder's recorders, with its keys and units. What the driver does not give is NaN.

`sudo_password` is neither used nor kept: nothing here needs root.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from gpuwhy import _core
from gpuwhy._extras import need
from gpuwhy._run import FilePath, Run, record
from gpuwhy._table import Array

_Self = TypeVar("_Self", bound="StatsRecorder")

# NVML's names for the bits of its mask, lowest first.
_REASONS = [
    "GpuIdle",
    "ApplicationsClocksSetting",
    "SwPowerCap",
    "HwSlowdown",
    "SyncBoost",
    "SwThermalSlowdown",
    "HwThermalSlowdown",
    "HwPowerBrakeSlowdown",
    "DisplayClockSetting",
    "BoardLimit",
    "Reliability",
]

#: What one lane of each PCIe generation carries each way, in kB/s.
_LANE_KB_PER_S = {1: 250_000, 2: 500_000, 3: 985_000, 4: 1_969_000, 5: 3_938_000, 6: 7_563_000}

#: NVML counts traffic in KiB, and NVStatsRecorder takes those for kB.
_KIB = 1024

_IDLE_PCT = 0.25


class _Intervals:
    """One GPU's samples, gathered into intervals of equal length. The last may be shorter."""

    def __init__(self, run: Run | None, gpu: int, interval: float) -> None:
        self._columns: dict[str, Array] = {}
        self._times = np.empty(0)
        if run is not None:
            own = np.ma.filled(run.samples["device"] == gpu, False) & np.ma.getmaskarray(run.samples["mig_instance"])
            self._columns = {name: run.samples[name][own] for name in run.samples}
            self._times = self._columns["time_ns"] / 1e9
        last = run.samples["time_ns"][-1] / 1e9 if run is not None and len(run.samples) else 0
        self.ends: Array = np.minimum(np.arange(1, math.ceil(last / interval) + 1) * interval, last)
        self.starts: Array = np.append(0, self.ends)[:-1]

    def _known(self, column: str) -> tuple[Array, Array]:
        """The known readings, and for each the number of its interval."""
        values = self._columns.get(column, self._times)
        known = ~np.isnan(values)
        return values[known], np.searchsorted(self.ends, self._times[known])

    def latest(self, column: str) -> Array:
        """The reading at each interval's end. The intervals before the first reading get that one."""
        values, places = self._known(column)
        if not len(values):
            return np.full(len(self.ends), math.nan)
        readings: Array = values[np.maximum(np.searchsorted(places, np.arange(len(self.ends)), "right") - 1, 0)]
        return readings

    def mean(self, column: str) -> Array:
        values, places = self._known(column)
        counts = np.bincount(places, minlength=len(self.ends))
        sums = np.bincount(places, values, len(self.ends))
        return np.where(counts > 0, sums / np.maximum(counts, 1), self.latest(column))

    def reasons(self) -> list[tuple[str, float]]:
        """Each reason that was seen in an interval, with the time at which that began."""
        masks, places = self._known("clock_reasons")
        seen = np.zeros(len(self.ends), np.uint64)
        np.bitwise_or.at(seen, places, masks.astype(np.uint64))
        return [
            (_REASONS[bit] if bit < len(_REASONS) else f"Reason{1 << bit:#x}", start)
            for mask, start in zip(seen.tolist(), self.starts.tolist(), strict=True)
            for bit in range(mask.bit_length())
            if mask >> bit & 1
        ]


def _whole(values: Iterable[float]) -> list[float]:
    return [value if math.isnan(value) else int(value) for value in values]


def _plots() -> Any:
    need("matplotlib", "Plotting")
    return import_module("gpuwhy.nvstatsrecorder._plots")


class StatsRecorder:
    """What the two recorders share. Each key of `get_data()` is also an attribute."""

    _KEYS: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.stopped = False
        self.run: Run | None = None
        """gpuwhy's own recording, with every sample of every GPU."""
        self._interval = 1.0

    def start(self: _Self, interval: float = 1) -> _Self:
        """Records until `stop`, with an entry for every `interval` seconds. It does not trace."""
        if not interval > 0:
            raise ValueError(f"interval must be more than 0 seconds, and is {interval}")
        if self.run is not None and self.run.is_recording:
            raise _core.Error("this recorder is already running")
        self.run = record(trace="off", interval_s=min(max(interval / 2, 0.005), 0.1)).start()
        self._interval = float(interval)
        self.stopped = False
        return self

    def stop(self) -> None:
        self.stopped = True
        if self.run is not None:
            self.run.stop()

    def get_data(self) -> dict[str, Any]:
        raise NotImplementedError

    def _intervals(self, gpus: list[int]) -> list[_Intervals]:
        run = self.run._so_far() if self.run else None
        return [_Intervals(run, gpu, self._interval) for gpu in gpus]

    def __getattr__(self, name: str) -> Any:
        if name in self._KEYS:
            return self.get_data()[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class NVStatsRecorder(StatsRecorder):
    """Records one GPU, numbered as nvidia-smi does. `tensor_util` needs Hopper or later, and no DCGM."""

    _KEYS = (
        *(f"{name}_history" for name in ("time", "sm_util", "tensor_util", "sm_clocks", "temp", "pwr")),
        *(f"mem_{name}_history" for name in ("util", "clocks", "occupy")),
        "pcie_txrx",
        "throttle_reasons",
    )

    def __init__(self, gpu_index: int = 0, tensor_util: bool = False, sudo_password: object = "") -> None:
        super().__init__()
        if int(gpu_index) < 0:
            raise ValueError(f"gpu_index counts from 0, and is {gpu_index}")
        self.gpu_index = str(gpu_index)
        self.tensor_util = tensor_util
        name, self._limits = _core.gpu_limits(int(gpu_index))
        link = _LANE_KB_PER_S.get(int(self._limits.get("pcie_generation", 0)), 0) * self._limits.get("pcie_width", 0)
        limits = {
            "total_vram": self._limit("memory_bytes") / 1e9,
            "max_sm_clock": self._limit("sm_clock_mhz"),
            "max_mem_clock": self._limit("memory_clock_mhz"),
            "max_pcie_bandwidth": link or -1,
            "max_power": self._limit("power_mw"),
            "temp_max": self._limit("shutdown_c"),
            "temp_slow": self._limit("slowdown_c"),
        }
        self.device_data: dict[str, Any] = dict(
            zip(["device_name", *limits], [name, *_whole(limits.values())], strict=True)
        )
        self._limits["pcie_bytes_per_s"] = link * _KIB

    def _limit(self, name: str) -> float:
        return self._limits.get(name) or math.nan

    def stop(self) -> None:
        """Stops recording, and names each throttle reason that was seen."""
        if self.stopped:
            return
        super().stop()
        data = self.get_data()
        for reason in dict.fromkeys(reason for reason, _ in data["throttle_reasons"]):
            print("Detected GPU throttle:", reason)
        if data["tensor_util_history"] and np.isnan(data["tensor_util_history"]).all():
            warnings.warn("Tensor activity is unknown: it needs Hopper or later, and 0.2 s of recording.", stacklevel=2)

    def get_data(self) -> dict[str, Any]:
        """A list for each metric, with an entry for each interval so far.

        Times are in seconds and temperatures in °C. The rest are percentages of the limits in `device_data`.
        """
        (gpu,) = self._intervals([int(self.gpu_index)])

        def share(values: Array, limit: str) -> Any:
            return (values / self._limit(limit) * 100).tolist()

        # NVStatsRecorder's figure includes what the driver reserves. Where that is not given apart, so does ours.
        memory = gpu.latest("memory_used_bytes") + np.nan_to_num(gpu.latest("memory_reserved_bytes"))
        pcie = gpu.mean("pcie_tx_bytes_per_s") + gpu.mean("pcie_rx_bytes_per_s")
        return {
            "device_data": self.device_data,
            "time_history": gpu.ends.tolist(),
            "sm_util_history": _whole(gpu.latest("utilization_pct")),
            "tensor_util_history": gpu.mean("tensor_active_pct").tolist() if self.tensor_util else [],
            "sm_clocks_history": share(gpu.latest("sm_clock_mhz"), "sm_clock_mhz"),
            "mem_util_history": _whole(gpu.latest("memory_utilization_pct")),
            "mem_clocks_history": share(gpu.latest("memory_clock_mhz"), "memory_clock_mhz"),
            "mem_occupy_history": share(memory, "memory_bytes"),
            "pcie_txrx": share(pcie, "pcie_bytes_per_s"),
            "temp_history": _whole(gpu.latest("temperature_c")),
            "pwr_history": share(gpu.latest("power_w") * 1000, "power_mw"),
            "throttle_reasons": gpu.reasons(),
        }

    def summary_seq(self, data_seq: Iterable[float], idle_threshold: float = _IDLE_PCT) -> tuple[float, float, float]:
        """The least value, the mean of those above `idle_threshold`, and the greatest. Each is NaN if there is none."""
        known = [value for value in data_seq if not math.isnan(value)]
        working = [value for value in known if value > idle_threshold] or [math.nan]
        least, greatest = min(known, default=math.nan), max(known, default=math.nan)
        return round(least, 1), round(math.fsum(working) / len(working), 1), round(greatest, 1)

    def summary(self) -> None:
        """Prints the least, greatest and mean working value of the main metrics."""
        data = self.get_data()
        rows = {"SM Util": "sm_util", "Mem I/O": "mem_util", "Power": "pwr"}
        print("Summary (%)\n===========\nMetric  | Min    | Max    | Non-idle Avg")
        for name, key in (rows | {"Tensor": "tensor_util"} if self.tensor_util else rows).items():
            least, mean, greatest = ("n/a" if math.isnan(x) else x for x in self.summary_seq(data[f"{key}_history"]))
            print(f"{name:7} | {least} | {greatest} | {mean}")

    def plot_gpu_util(
        self, smooth: int = 2, figsize: tuple[float, float] = (10, 6), dpi: float = 100, outpath: FilePath | None = None
    ) -> None:
        """Shows utilization, memory, power and PCIe, as means of `smooth` entries, and saves it to `outpath`."""
        plots = _plots()
        plots.utilization(plots.Chart(self.get_data(), smooth, figsize, dpi)).show(outpath)

    def plot_gpu_temp(
        self, smooth: int = 2, figsize: tuple[float, float] = (10, 6), dpi: float = 100, outpath: FilePath | None = None
    ) -> None:
        """The same for the temperature, against its limits."""
        plots = _plots()
        plots.temperature(plots.Chart(self.get_data(), smooth, figsize, dpi)).show(outpath)


class NVLinkStatsRecorder(StatsRecorder):
    """Records the NVLink traffic of `gpus`, without resetting the counters that everyone shares."""

    _KEYS = ("time_history", "nvlink_history")

    def __init__(self, sudo_password: object, gpus: Iterable[int]) -> None:
        super().__init__()
        self.gpus = list(map(int, gpus))
        if min(self.gpus, default=-1) < 0:
            raise ValueError(f"gpus must list one GPU or more, counting from 0, and is {self.gpus}")

    def start(self, interval: float = 2) -> NVLinkStatsRecorder:
        return super().start(interval)

    def get_data(self) -> dict[str, Any]:
        """For each interval so far, its end in seconds, and each GPU's traffic in both directions, in 10⁶ KiB/s."""
        intervals = self._intervals(self.gpus)
        rates = [(gpu.mean("nvlink_tx_bytes_per_s") + gpu.mean("nvlink_rx_bytes_per_s")) for gpu in intervals]
        rows = (np.transpose(rates) / _KIB / 1e6).tolist()
        history = [dict(zip(map(str, self.gpus), row, strict=True)) for row in rows]
        return {"time_history": intervals[0].ends.tolist(), "nvlink_history": history}

    def plot_nvlink_traffic(
        self, smooth: int = 2, figsize: tuple[float, float] = (10, 6), dpi: float = 100, outpath: FilePath | None = None
    ) -> None:
        """Shows the GPUs' traffic stacked, as means of `smooth` entries, and saves it to `outpath`."""
        plots = _plots()
        plots.nvlink(plots.Chart(self.get_data(), smooth, figsize, dpi), self.gpus).show(outpath)
