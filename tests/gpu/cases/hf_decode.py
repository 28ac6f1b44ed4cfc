"""A small Hugging Face model decodes one token at a time, so every kernel is shorter than its launch."""

import torch
from common import steady
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config()).to("cuda", torch.bfloat16).eval()
prompt = torch.randint(0, 50_000, (1, 16), device="cuda")


def step():
    model.generate(prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False, pad_token_id=0)  # planted


steady(step, 8, torch.cuda.synchronize, warmup=1)
