"""Writes traces in torch.profiler's format, for a program of one thread and one stream. Times are in microseconds."""

import json
from contextlib import contextmanager

PID = 4242
H100 = {"id": 0, "name": "NVIDIA H100", "computeMajor": 9, "computeMinor": 0, "numSms": 132, "warpSize": 32}


class Trace:
    def __init__(self):
        self.events = []
        self.now = 1000
        self.gpu_free = 0
        self.correlation = 0

    def add(self, category, name, start, length, /, pid=PID, tid=PID, **arguments):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length}
        self.events.append(event | {"args": arguments})

    def call(self, name, length=5):
        self.correlation += 1
        self.add("cuda_runtime", name, self.now, length, correlation=self.correlation)
        self.now += length

    def _queue(self, category, name, length, **arguments):
        start = max(self.now + 2, self.gpu_free + 1)
        self.gpu_free = start + length
        arguments = {"device": 0, "context": 1, "stream": 7, "correlation": self.correlation} | arguments
        self.add(category, name, start, length, pid=0, tid=7, **arguments)

    def kernel(self, name, length):
        self.call("cudaLaunchKernel")
        self._queue("kernel", name, length, grid=[4096, 1, 1], block=[256, 1, 1], **{"registers per thread": 32})

    def copy(self, description, size, length):
        self.call("cudaMemcpyAsync")
        self._queue("gpu_memcpy", f"Memcpy {description}", length, bytes=size)

    def synchronize(self):
        self.call("cudaStreamSynchronize", max(self.gpu_free + 3 - self.now, 2))

    def reserve(self, size):
        arguments = {"Device Type": 1, "Device Id": 0, "Total Reserved": size}
        self.events.append({"ph": "i", "name": "[memory]", "pid": PID, "tid": PID, "ts": self.now, "args": arguments})

    @contextmanager
    def inside(self, category, name, **arguments):
        start = self.now
        self.now += 1
        yield
        self.now += 1
        self.add(category, name, start, self.now - start, **arguments)

    def text(self, **properties):
        return json.dumps({"schemaVersion": 1, "deviceProperties": [H100], **properties, "traceEvents": self.events})

    def save(self, path, **properties):
        path.write_text(self.text(**properties))
        return path


def training(steps=12, loading=3000, forward=1000, upload=1 << 20, python=False, first_step=5):
    """Each step waits for a batch, uploads it, runs two kernels and waits for them."""
    trace = Trace()
    for step in range(first_step, first_step + steps):
        with trace.inside("user_annotation", f"ProfilerStep#{step}"):
            start = trace.now
            with trace.inside("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
                trace.now += loading
            if python:
                trace.add("python_function", "torch/utils/data/dataloader.py(701): __next__", start + 1, loading)
                trace.add("python_function", "train.py(41): __getitem__", start + 2, loading - 2)
            trace.copy("HtoD (Pinned -> Device)", upload, 20)
            with trace.inside("cpu_op", "aten::linear"):
                trace.kernel("void forward<float>(float*, int)", forward)
            trace.kernel("backward", 2000)
            trace.synchronize()
    if python:
        trace.add("python_function", "train.py(1): <module>", 1000, trace.now - 1000)
    return trace
