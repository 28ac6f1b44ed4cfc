"""Makes memory snapshots as PyTorch writes them."""

import pickle

MIB = 2**20
TORCH = "/venv/lib/python3.12/site-packages/torch/"
IN_MODULE = [(TORCH + "nn/modules/linear.py", 134, "forward"), (TORCH + "nn/modules/module.py", 1779, "_call_impl")]
MOVING = [(TORCH + "nn/modules/module.py", 930, "_apply")]
STEPPING = [(TORCH + "optim/adam.py", 178, "_init_group"), (TORCH + "optim/optimizer.py", 533, "wrapper")]


class Snapshot:
    """Each block has a segment of its own."""

    def __init__(self):
        self.actions, self.blocks, self.next = [], {}, 2**46

    def act(self, action, size, line=None, inner=(), **more):
        stack = [("??", 0, "torch::unwind::unwind()"), *inner, *([("train.py", line, "main")] if line else [])]
        frames = [{"filename": file, "line": number, "name": name} for file, number, name in stack]
        time_us = 1_700_000_000_000_000 + 1000 * len(self.actions)
        self.actions.append({"action": action, "size": size, "stream": 0, "time_us": time_us, "frames": frames} | more)
        return frames

    def allocate(self, size, line=None, inner=()):
        self.next += 2**32
        self.act("segment_alloc", size, addr=self.next)
        self.blocks[self.next] = size, self.act("alloc", size, line, inner, addr=self.next)
        return self.next

    def free(self, *addresses):
        for address in addresses:
            size, _ = self.blocks.pop(address)
            for action in ("free_requested", "free_completed", "segment_free"):
                self.act(action, size, addr=address)

    def dumps(self, protocol=4, last=None):
        segments = [
            {
                "device": 0,
                "address": address,
                "total_size": size,
                "segment_pool_id": (0, 0),
                "blocks": [{"size": size, "requested_size": size, "state": "active_allocated", "frames": frames}],
            }
            for address, (size, frames) in self.blocks.items()
        ]
        actions = self.actions if last is None else self.actions[len(self.actions) - last :]
        return pickle.dumps({"segments": segments, "device_traces": [actions], "threshold": 0.5}, protocol)


def training(steps=3):
    """Weights of 100 MiB, twice that of state, and 600 MiB of activations when the gradient is made."""
    snapshot = Snapshot()
    snapshot.allocate(100 * MIB, 5, MOVING)
    for step in range(steps):
        activations = [snapshot.allocate(300 * MIB, 10, IN_MODULE) for _ in range(2)]
        snapshot.free(snapshot.allocate(512, 11))
        gradient = snapshot.allocate(100 * MIB)
        snapshot.free(*activations)
        if step == 0:
            snapshot.allocate(200 * MIB, 12, STEPPING)
        snapshot.free(snapshot.allocate(100 * MIB, 12, STEPPING[1:]), gradient)
    return snapshot
