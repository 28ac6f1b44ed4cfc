"""A Lightning job has one loader worker, which cannot keep up. Fixed: it has eight."""

import time

import lightning
import numpy as np
import torch
from common import FIXED


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * 120

    def __getitem__(self, index):
        noise = np.random.default_rng(index).standard_normal(120_000)  # planted
        return np.fft.rfft(noise).real[:4096].astype(np.float32)  # planted


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(6)]).bfloat16()

    def training_step(self, batch, index):
        if index == 10:
            torch.cuda.synchronize()
            self.start = time.perf_counter()
        return self.layers(batch.bfloat16().repeat(512, 1)).square().mean()

    def on_train_epoch_end(self):
        torch.cuda.synchronize()
        print(f"steady_s={time.perf_counter() - self.start:.4f}")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-3)


loader = torch.utils.data.DataLoader(Images(), 16, num_workers=8 if FIXED else 1, pin_memory=True)
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
lightning.Trainer(max_epochs=1, accelerator="gpu", devices=1, **quiet).fit(Model(), loader)  # planted
