"""Small encoders with random weights, for the tests of the back ends."""

import torch
from transformers import AutoConfig, AutoModel

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}


def build_random_encoder(family="roberta", noise_std=0.15, **settings):
    torch.manual_seed(0)
    encoder = AutoModel.from_config(AutoConfig.for_model(family, **SIZES | settings)).eval()
    with torch.no_grad():  # a new encoder has zero biases and uniform attention, which would hide errors
        for weight in encoder.parameters():
            weight.add_(noise_std * torch.randn_like(weight))
    return encoder
