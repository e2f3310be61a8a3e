"""Train an unchanged PyTorch Geometric model twice, and get the same weights bit for bit.

The graph is Zachary's karate club (W. W. Zachary, 1977), which PyTorch Geometric ships: 34 members
in four communities, of which the model is told one member each.
"""

import hashlib

import torch

import keyfold.torch

# PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
vars(torch.jit).setdefault("script", lambda definition: definition)

from torch_geometric.datasets import KarateClub  # noqa: E402
from torch_geometric.nn.models import GAT  # noqa: E402

EPOCHS = 60


def train(device: str) -> tuple[str, float]:
    """Return a digest of the trained weights, and the accuracy on the other members."""
    torch.manual_seed(0)
    graph = KarateClub()[0].to(device)
    model = GAT(graph.num_features, 32, num_layers=2, out_channels=4, heads=4).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        scores = model(graph.x, graph.edge_index)
        known = graph.train_mask
        torch.nn.functional.cross_entropy(scores[known], graph.y[known]).backward()
        optimizer.step()
    right = model(graph.x, graph.edge_index).argmax(1) == graph.y
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    digest = hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]
    return digest, right[~graph.train_mask].float().mean().item()


def main() -> None:
    keyfold.torch.enable()  # The only line that keyfold needs.
    device = "cuda" if torch.cuda.is_available() and keyfold.info()["cuda"]["devices"] else "cpu"
    runs = [train(device), train(device)]
    for number, (digest, accuracy) in enumerate(runs, 1):
        print(f"run {number} on {device}: weights {digest}, accuracy {accuracy:.0%}")
    if runs[0] != runs[1]:
        raise SystemExit("the weights differ")
    print("the weights are identical")


if __name__ == "__main__":
    main()
