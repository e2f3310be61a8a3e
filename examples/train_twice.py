"""Train an unchanged mixture of experts twice, without keyfold and then with it.

The model is a small Mixtral from the transformers package, with random weights. It learns the bytes
of this file. Each token goes to four experts, and PyTorch adds up their gradients with atomics, so
on a GPU or on several threads the weights differ from run to run.
"""

import hashlib
from pathlib import Path

import torch
from transformers import MixtralConfig, MixtralForCausalLM

import keyfold.torch

STEPS, BATCH, LENGTH = 20, 8, 128
CONFIG = MixtralConfig(
    vocab_size=256,
    hidden_size=64,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=4,
    num_local_experts=8,
    num_experts_per_tok=4,
)


def train(device: str) -> tuple[str, float]:
    """Return a digest of the trained weights, and the last loss."""
    torch.manual_seed(0)
    windows = torch.tensor(list(Path(__file__).read_bytes())).unfold(0, LENGTH, 1)
    model = MixtralForCausalLM(CONFIG).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        tokens = windows[torch.randint(len(windows), (BATCH,))].to(device)
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16], loss.item()


def train_twice(label: str, device: str) -> bool:
    runs = [train(device), train(device)]
    for digest, loss in runs:
        print(f"{label} on {device}: weights {digest}, loss {loss:.2f}")
    print(f"{label}: the weights {'are identical' if runs[0] == runs[1] else 'differ'}")
    return runs[0] == runs[1]


def main() -> None:
    device = "cuda" if torch.cuda.is_available() and keyfold.info()["cuda"]["devices"] else "cpu"
    train_twice("PyTorch", device)
    keyfold.torch.enable()  # The only line that keyfold needs.
    if not train_twice("keyfold", device):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
