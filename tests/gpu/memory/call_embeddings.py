"""Turns half-minute recordings of calls into vectors with Whisper's encoder, in half precision."""

import argparse

import torch
from card import DEVICE, share, size
from transformers import WhisperConfig, WhisperModel

FRAMES, WIDTH, DTYPE = size(3000, 20), size(512, 32), size(torch.float16, torch.float32)
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=size(32, 2))
args = parser.parse_args()
config = WhisperConfig(
    d_model=WIDTH,
    encoder_layers=size(6, 1),
    encoder_attention_heads=8,
    encoder_ffn_dim=4 * WIDTH,
    decoder_layers=1,
    decoder_attention_heads=8,
    max_source_positions=FRAMES // 2,
)


@torch.inference_mode()
def embed(spectrograms):
    return encoder(spectrograms).last_hidden_state.mean(1).float().cpu()


share(2)
encoder = WhisperModel(config).encoder.to(DEVICE, DTYPE).eval()
vectors = [embed(torch.randn(args.batch, config.num_mel_bins, FRAMES, device=DEVICE, dtype=DTYPE)) for _ in range(12)]
print(f"batch={args.batch} embedded={len(torch.cat(vectors))}")
