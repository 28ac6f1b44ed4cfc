"""Labels the cells of a new sample by a vote of their nearest neighbours in a reference atlas."""

import torch
import torch.nn.functional as F
from card import DEVICE, share, size

REFERENCE, SAMPLE, COMPONENTS, TYPES, NEIGHBOURS = size(20000, 200), size(3000, 30), 50, 24, 15


def standardize(cells, like):
    return (cells - like.mean(0)) / like.std(0)


def nearest(queries, atlas):
    offsets = queries[:, None, :] - atlas[None, :, :]
    distances = offsets.square().sum(-1)
    return distances.topk(NEIGHBOURS, largest=False)


def annotate(sample, atlas, labels):
    distances, indices = nearest(standardize(sample, atlas), standardize(atlas, atlas))
    weights = torch.softmax(-distances.sqrt(), dim=1)
    votes = (F.one_hot(labels[indices], TYPES) * weights[..., None]).sum(1)
    return votes.max(1)


share(2)
atlas = torch.randn(REFERENCE, COMPONENTS).to(DEVICE)
labels = torch.randint(TYPES, (REFERENCE,)).to(DEVICE)
sample = torch.randn(SAMPLE, COMPONENTS).to(DEVICE)
confidence, types = annotate(sample, atlas, labels)
print(f"commonest={types.bincount().argmax().item()} confidence={confidence.mean().item():.3f}")
