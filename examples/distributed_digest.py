"""Sum a vector per word of a real text on any number of processes, and print the result's digests.

    torchrun --standalone --nproc-per-node 1 examples/distributed_digest.py
    torchrun --standalone --nproc-per-node 3 examples/distributed_digest.py

Both print the same digests. The text is the language reference that ships with Python.
"""

import hashlib
import re
from pydoc_data.topics import topics

import torch
import torch.distributed as dist

import keyfold.distributed

WIDTH = 16


def read_word_ids() -> tuple[torch.Tensor, int]:
    vocabulary: dict[str, int] = {}
    words = re.findall(r"[a-z]+", " ".join(topics.values()).lower())
    ids = [vocabulary.setdefault(word, len(vocabulary)) for word in words]
    return torch.tensor(ids), len(vocabulary)


def vectors_at(positions: torch.Tensor) -> torch.Tensor:
    """A rank makes only its own rows. They depend on nothing but their place in the text."""
    cells = positions[:, None] * WIDTH + torch.arange(WIDTH)
    return (cells * 7919 % 2003 - 900) / 7


def digest(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.detach().numpy().tobytes()).hexdigest()[:16]


def main() -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    text, vocabulary_size = read_word_ids()
    # Shards of very different sizes, to show that the cuts do not matter.
    positions = torch.arange(
        len(text) * rank**2 // ranks**2, len(text) * (rank + 1) ** 2 // ranks**2
    )
    ids, x = text[positions], vectors_at(positions).requires_grad_()

    counts = keyfold.distributed.int_bincount(ids, 0, vocabulary_size, replicate=True)
    means = keyfold.distributed.segment_reduce(x, ids, vocabulary_size, "mean")
    (means * means).sum().backward()
    gradient_sums = keyfold.distributed.segment_reduce(x.grad, ids, vocabulary_size)

    results = {"counts": counts, "means": means, "gradient sums": gradient_sums}
    digests = {name: digest(result.full_tensor()) for name, result in results.items()}
    if rank == 0:
        print(f"{len(text)} words, {vocabulary_size} distinct; world size {ranks}")
        for name, value in digests.items():
            print(f"digest of {name}: {value}")
    dist.barrier()  # Gloo's threads must let go of the last tensors before Python exits.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
