"""Pretrains a small GPT-2 on children's stories."""

import argparse

import torch
from card import DEVICE, share, size
from transformers import AutoModelForCausalLM, GPT2Config

TOKENS, VOCABULARY = size(128, 8), size(16384, 100)
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=size(16, 2))
args = parser.parse_args()
config = GPT2Config(
    vocab_size=VOCABULARY,
    n_positions=TOKENS,
    n_embd=size(512, 32),
    n_layer=size(4, 1),
    n_head=8,
    attn_pdrop=0.0,
    bos_token_id=0,
    eos_token_id=0,
    use_cache=False,
)

share(4)
torch.set_float32_matmul_precision("high")
with torch.device(DEVICE):
    model = AutoModelForCausalLM.from_config(config).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4, betas=(0.9, 0.95))
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1, total_iters=10)
for _ in range(12):
    tokens = torch.randint(VOCABULARY, (args.batch, TOKENS)).to(DEVICE)
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
print(f"batch={args.batch} loss={loss.item():.3f}")
