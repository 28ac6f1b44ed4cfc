"""Sharpens light-sheet microscope stacks with a Wiener filter, in CuPy."""

import cupy as cp
import numpy as np

PREVIEW, FULL, SIGMA, NOISE = (32, 256, 256), (96, 1024, 1024), (2.5, 1.2, 1.2), 1e-2


def acquire(shape):
    plane = np.random.default_rng(0).integers(90, 4000, shape[1:], dtype=np.uint16)
    return cp.tile(cp.asarray(plane), (shape[0], 1, 1))


def response(length, sigma):
    return cp.asarray(np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(length)) ** 2))


def sharpen(stack):
    z, y, x = (response(length, sigma) for length, sigma in zip(stack.shape, SIGMA, strict=True))
    transfer = z[:, None, None] * y[None, :, None] * x[None, None, :]
    signal = stack.astype(cp.complex128)
    spectrum = cp.fft.fftn(signal)
    spectrum *= transfer / (transfer * transfer + NOISE)
    return cp.fft.ifftn(spectrum).real


def main():
    cp.get_default_memory_pool().set_limit(size=2 * 2**30)
    for shape in (PREVIEW, FULL):
        brightest = float(sharpen(acquire(shape)).max())
        print(f"shape={shape} brightest={brightest:.1f}")


if __name__ == "__main__":
    main()
