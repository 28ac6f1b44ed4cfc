"""Fine-tunes a small Llama on support conversations, padding each batch to its longest."""

import random

import torch
from card import DEVICE, share, size
from transformers import AutoModelForCausalLM, LlamaConfig

BATCH, VOCABULARY = size(8, 2), size(32000, 200)
config = LlamaConfig(
    vocab_size=VOCABULARY,
    hidden_size=size(384, 48),
    intermediate_size=size(1024, 64),
    num_hidden_layers=size(4, 1),
    num_attention_heads=6,
    use_cache=False,
)


def conversations():
    rng = random.Random(3)
    lengths = [rng.randint(40, 160) for _ in range(30 * BATCH)]
    lengths[17 * BATCH + 1] = size(1100, 200)
    for start in range(0, len(lengths), BATCH):
        rows = [torch.randint(1, VOCABULARY, (length,)) for length in lengths[start : start + BATCH]]
        yield torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(DEVICE)


def train_on(tokens):
    loss = model(input_ids=tokens, labels=tokens.masked_fill(tokens == 0, -100)).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.item()


share(2.5)
with torch.device(DEVICE):
    model = AutoModelForCausalLM.from_config(config).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
losses, skipped = [], 0
for tokens in conversations():
    try:
        losses.append(train_on(tokens))
    except torch.OutOfMemoryError:
        skipped += 1
    optimizer.zero_grad()
print(f"loss={losses[-1]:.3f} trained={len(losses)} skipped={skipped}")
