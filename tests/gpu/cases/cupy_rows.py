"""A CuPy program uploads its matrix one row at a time. Fixed: in one copy."""

import cupy as cp
import cupyx
from common import FIXED, steady

host = cupyx.zeros_pinned((1000, 256), "float32")
device = cp.zeros(host.shape, "float32")
field = cp.ones((8192, 8192), "float32")
stream = cp.cuda.Stream(non_blocking=True)


def step():
    with stream:
        if FIXED:
            device.set(host, stream)
        else:
            for row in range(len(host)):
                device[row].set(host[row], stream)  # planted
        for _ in range(10):
            cp.sin(field, out=field)


steady(step, 150, stream.synchronize)
