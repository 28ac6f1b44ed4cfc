"""Serves batches of code completions from a small Llama, one token at a time."""

import time

import torch
from card import DEVICE, share, size
from transformers import AutoModelForCausalLM, LlamaConfig

BATCH, PROMPT, VOCABULARY = size(128, 2), 16, size(8000, 100)
LENGTHS = size([70, 90, 60, 100, 80, 65, 95, 75], [3, 4])
config = LlamaConfig(
    vocab_size=VOCABULARY,
    hidden_size=size(512, 32),
    intermediate_size=size(1024, 64),
    num_hidden_layers=size(4, 1),
    num_attention_heads=8,
)


@torch.inference_mode()
def complete(prompts, length):
    tokens, past, written = prompts, None, []
    for _ in range(length):
        output = model(input_ids=tokens, past_key_values=past, use_cache=True, logits_to_keep=1)
        past = output.past_key_values
        tokens = output.logits[:, -1].argmax(-1, keepdim=True)
        written.append(tokens)
    return torch.cat(written, 1).cpu()


share(3)
with torch.device(DEVICE):
    model = AutoModelForCausalLM.from_config(config).eval()
answers = []
for length in LENGTHS:
    time.sleep(0.1)  # Stands in for the wait for the next batch of requests.
    answers.append(complete(torch.randint(VOCABULARY, (BATCH, PROMPT)).to(DEVICE), length))
print(f"tokens={sum(answer.numel() for answer in answers)}")
