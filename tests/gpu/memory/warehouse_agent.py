"""Learns the action values of warehouse robots from their range scans, with experience replay."""

import collections
import copy
import random
import time

import torch
import torch.nn.functional as F
from card import DEVICE, share, size
from torch import nn

ROBOTS, BEAMS, ACTIONS, HISTORY, STEPS = size(512, 4), size(2048, 16), 6, size(130, 4), size(480, 10)


def simulate(scans, actions):
    time.sleep(0.01)  # Stands in for the physics.
    following = 0.9 * scans + 0.1 * torch.randn_like(scans)
    return following, following.gather(1, actions).squeeze(1)


share(2)
random.seed(0)
values = nn.Sequential(nn.Linear(BEAMS, 256), nn.ReLU(), nn.Linear(256, ACTIONS)).to(DEVICE)
target = copy.deepcopy(values)
optimizer = torch.optim.Adam(values.parameters(), lr=1e-4)
replay = collections.deque(maxlen=HISTORY)
scans = torch.randn(ROBOTS, BEAMS, device=DEVICE)

for step in range(STEPS):
    with torch.no_grad():
        actions = values(scans).argmax(1, keepdim=True)
        following, rewards = simulate(scans, actions)
        replay.append((scans, actions, rewards, following))
        scans = following
        before, taken, earned, after = random.choice(replay)
        returns = earned + 0.99 * target(after).amax(1)
    loss = F.smooth_l1_loss(values(before).gather(1, taken).squeeze(1), returns)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        target.load_state_dict(values.state_dict())
print(f"loss={loss.item():.4f}")
