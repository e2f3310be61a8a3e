"""Train an unchanged PyTorch Geometric model twice, without keyfold and then with it.

The model predicts the friendships in Zachary's karate club (W. W. Zachary, 1977), which PyTorch
Geometric ships. Its decoder reads `z[pairs]`, and PyTorch adds up that gradient with atomics, so on
a GPU or on several threads the weights differ from run to run.
"""

import hashlib

import torch

import keyfold.torch

# PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
vars(torch.jit).setdefault("script", lambda definition: definition)

from torch_geometric.datasets import KarateClub  # noqa: E402
from torch_geometric.nn.models import GAE, GCN  # noqa: E402

EPOCHS = 60
SAMPLED_PAIRS = 12000


def train(device: str) -> tuple[str, float]:
    """Return a digest of the trained weights, and the area under the ROC curve."""
    torch.manual_seed(0)
    graph = KarateClub()[0].to(device)
    model = GAE(GCN(graph.num_features, 32, num_layers=2, out_channels=16)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        z = model.encode(graph.x, graph.edge_index)
        pairs = torch.randint(graph.num_nodes, (2, SAMPLED_PAIRS)).to(device)
        model.recon_loss(z, graph.edge_index, pairs).backward()
        optimizer.step()
    friends, anyone = (model.decode(z, each) for each in (graph.edge_index, pairs))
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    digest = hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]
    return digest, (friends[:, None] > anyone).float().mean().item()


def train_twice(label: str, device: str) -> bool:
    runs = [train(device), train(device)]
    for digest, area in runs:
        print(f"{label} on {device}: weights {digest}, AUC {area:.2f}")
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
