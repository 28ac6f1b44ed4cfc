"""Trains a ResNet-50 to recognize crop diseases in photographs of leaves."""

import argparse

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torchvision.models import resnet50

SIDE, DISEASES = size(160, 64), 38
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=size(28, 2))
args = parser.parse_args()


def photographs(count):
    for _ in range(count):
        pixels = torch.randint(256, (args.batch, 3, SIDE, SIDE), dtype=torch.uint8)
        yield pixels.to(DEVICE).float().div_(255), torch.randint(DISEASES, (args.batch,)).to(DEVICE)


share(3)
model = resnet50(num_classes=DISEASES).to(DEVICE).train()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
for images, labels in photographs(12):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(images), labels, label_smoothing=0.1)
    loss.backward()
    optimizer.step()
print(f"batch={args.batch} loss={loss.item():.3f}")
