"""Starts a process's first recording while a graph is being captured: by torch or cupy, or in another thread."""

import contextlib
import json
import sys
import threading
import time

import gpuwhy

HOW = sys.argv[1]
recording, began = gpuwhy.record(), threading.Event()

if HOW == "cupy":
    import cupy

    x, stream, replays = cupy.zeros(1), cupy.cuda.Stream(non_blocking=True), []

    @contextlib.contextmanager
    def capturing():
        with stream:
            stream.begin_capture()
            yield
            replays.append(stream.end_capture().launch)
else:
    import torch

    x, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    replays = [graph.replay]

    def capturing():
        return torch.cuda.graph(graph)


def capture(in_the_middle):
    with capturing():
        in_the_middle()
        for _ in range(200):
            x.__iadd__(1)
            time.sleep(0.005)


x += 1
x -= 1
assert x.item() == 0
if HOW == "thread":
    thread = threading.Thread(target=capture, args=[began.set])
    thread.start()
    began.wait()
    recording.__enter__()
    thread.join()
else:
    capture(recording.__enter__)
for _ in range(100):
    replays[0]()
    time.sleep(0.01)
total = x.item()
recording.__exit__(None, None, None)
print(json.dumps([total, len(recording.kernels)]))
