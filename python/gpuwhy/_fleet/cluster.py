"""Has a Dask cluster summarize files."""

import contextlib
import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from gpuwhy._extras import need
from gpuwhy._fleet import native
from gpuwhy._fleet.native import Summary
from gpuwhy._output import say

_LOOPBACK = "127.0.0.1"

_AHEAD = 4
"""Tasks handed out for each thread of the cluster. More would only fill it with summaries that wait to be fetched."""

# A task costs Dask about as much as a small file costs to analyse, so those go several at a time.
_BATCH_FILES = 16
_BATCH_BYTES = 1 << 20


@contextlib.contextmanager
def _local_cluster(threads: int | None) -> Iterator[Any]:
    """Threads suffice, since each only waits for a process. They also need no port, where Dask's would let every user
    of the machine run code as this one."""
    distributed = need("distributed", "gpuwhy fleet")
    # It labels these addresses with that of the route to the internet, which a compute node may lack.
    distributed.comm.inproc.global_manager._ip = _LOOPBACK
    # Each node starts a web server whatever it is told, and a worker's would listen on every interface.
    routes: dict[str, list[str]] = {f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}
    options = {"protocol": "inproc://", "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    scheduler = {"cls": distributed.Scheduler, "options": options}
    worker = {"cls": distributed.Worker, "options": options | {"nthreads": threads, "memory_limit": 0}}
    with (
        need("dask", "gpuwhy fleet").config.set(routes),
        distributed.SpecCluster({"local": worker}, scheduler, silence_logs=logging.ERROR) as cluster,
    ):
        yield cluster


@contextlib.contextmanager
def connect(scheduler: str | None, threads: int | None) -> Iterator[Any]:
    distributed = need("distributed", "gpuwhy fleet")
    with contextlib.ExitStack() as stack:
        cluster = scheduler or stack.enter_context(_local_cluster(threads))
        try:
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise OSError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        if not client.nthreads():
            say("the scheduler has no worker yet, and the work waits for one")
        yield client


def _batches(sizes: Mapping[str, int], most_files: int) -> Iterator[list[str]]:
    batch: list[str] = []
    filled = 0
    for path, size in sizes.items():
        batch.append(path)
        filled += size
        if len(batch) >= most_files or filled >= _BATCH_BYTES:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


def summarize(client: Any, sizes: Mapping[str, int], version: str) -> Iterator[tuple[str, Summary | str]]:
    """Each path with its summary, or with why it has none. Dask hands the work of a lost worker to another."""

    def room() -> int:  # Workers come and go.
        return _AHEAD * max(sum(map(int, client.nthreads().values())), 2)

    waiting = _batches(sizes, min(len(sizes) // room(), _BATCH_FILES))
    running: dict[Any, list[str]] = {}
    finished = need("distributed", "gpuwhy fleet").as_completed(loop=client.loop)
    while True:
        for batch in itertools.islice(waiting, max(room() - len(running), 0)):
            future = client.submit(native.summarize, batch, version, pure=False)
            running[future] = batch
            finished.add(future)
        if not running:
            return
        future = next(finished)
        if future.cancelled():
            raise OSError("the Dask scheduler has gone or dropped the work. What is done is kept: run this again")
        batch = running.pop(future)
        try:
            results = future.result()
        except Exception as error:  # Whatever a worker raised, or that several died on these files.
            results = [f"{type(error).__name__}: {error}"] * len(batch)
        future.release()
        yield from zip(batch, results, strict=True)
