"""What the field cases share. With no GPU they run on the CPU at tiny sizes, which only shows that they work."""

import atexit
import os
import shutil
import sys
import tempfile
import time

from common import LONGER, say_warm

GPU = bool(shutil.which("nvidia-smi")) or os.path.exists("/dev/nvidiactl")
DEVICE = "cuda" if GPU else "cpu"
LIMIT_S = 4 * LONGER

os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# XLA's tuning of matrix products would take longer than the whole program.
os.environ["XLA_FLAGS"] = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0 " + os.environ.get(
    "XLA_FLAGS", ""
)
if not GPU:
    print("no GPU: dry run at tiny sizes", file=sys.stderr)


def size(real, tiny):
    return real if GPU else tiny


def pinned(data):
    return data.pin_memory() if GPU else data


def wait():
    if GPU:
        sys.modules["torch"].cuda.synchronize()


def scratch():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Clock:
    """Times `count` steps after a warm-up. A loop that outlasts LIMIT_S is cut short, and its time scaled up."""

    def __init__(self, count, warmup=3, wait=wait):
        self.count, self.warmup, self.wait = size(count, 2) * LONGER, size(warmup, 1), wait
        self.steps = -self.warmup

    def tick(self):
        """Call after each step; true when the loop should end."""
        self.steps += 1
        if self.steps == 0:
            self.wait()
            say_warm()
            self.start = time.perf_counter()
        if self.steps <= 0 or (self.steps < self.count and time.perf_counter() - self.start < LIMIT_S):
            return False
        self.wait()
        seconds = (time.perf_counter() - self.start) * self.count / self.steps
        print(f"steady_s={seconds:.4f} steps={self.steps}/{self.count}", flush=True)
        return True


def steady(step, count, warmup=3, wait=wait):
    clock = Clock(count, warmup, wait)
    step()
    while not clock.tick():
        step()


def corpus(documents, words):
    """Made-up texts, and a WordPiece vocabulary that covers them."""
    import random

    rng = random.Random(0)
    syllables = [c + v for c in "bdfghklmnprstvz" for v in "aeiou"]
    lexicon = sorted({"".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(12000)})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *syllables, *("##" + s for s in syllables), *lexicon[::2]]
    texts = [" ".join(rng.choices(lexicon, k=words)) for _ in range(documents)]
    return texts, {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}


def jpeg_folder(classes, each):
    """A folder of photo-sized JPEG files, laid out for ImageFolder."""
    import numpy as np
    from PIL import Image

    root, rng = scratch(), np.random.default_rng(0)
    for label in range(classes):
        os.mkdir(f"{root}/{label}")
        for i in range(each):
            picture = Image.fromarray(rng.integers(0, 256, (120, 160, 3), np.uint8))
            picture.resize((640, 480), Image.BILINEAR).save(f"{root}/{label}/{i}.jpg", quality=90)
    return root


def random_params(model, example):
    """Weights for a flax model, made without compiling its initializers."""
    import jax
    import numpy as np

    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda x: model.init(jax.random.key(0), x), example)
    return jax.tree.map(lambda s: jax.device_put((rng.random(s.shape, np.float32) - 0.5) * 0.05), shapes)
