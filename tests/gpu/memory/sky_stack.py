"""Makes one image of a planet from the steadiest exposure in each burst of a telescope's video."""

import torch
from card import DEVICE, share, size

EXPOSURES, BURST, SIDE = size(450, 18), 3, size(1024, 16)


def read_video():
    sensor = torch.rand(SIDE, SIDE)
    for number in range(EXPOSURES):
        yield sensor.roll(number, 1)


def calibrate(raw, dark, flat):
    return raw.to(DEVICE).sub_(dark).div_(flat)


def contrast(frame):
    middle = frame[SIDE * 3 // 8 : SIDE * 5 // 8, SIDE * 3 // 8 : SIDE * 5 // 8]
    return middle.diff(dim=0).square().mean()


def steadiest(frames):
    scores = torch.stack([contrast(frame) for frame in frames])
    winners = scores.view(-1, BURST).argmax(1).tolist()
    return [frames[burst * BURST + winner] for burst, winner in enumerate(winners)]


share(2)
dark = torch.full((SIDE, SIDE), 0.02, device=DEVICE)
flat = torch.full((SIDE, SIDE), 0.97, device=DEVICE)
frames = [calibrate(raw, dark, flat) for raw in read_video()]
frames = steadiest(frames)
cube = torch.stack(frames)
image = cube.mean(0)
print(f"used={len(frames)} brightness={image.mean().item():.4f}")
