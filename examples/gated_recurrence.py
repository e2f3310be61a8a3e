"""A gated recurrent unit over a batch of sequences, written once and run fused and unfused."""

import numpy as np

import keyfold as kf

STEPS, BATCH, WIDTH = 500, 4, 32

rng = np.random.default_rng(0)
input_weights, state_weights = rng.standard_normal((2, WIDTH, 3 * WIDTH), np.float32) / WIDTH**0.5


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def cell(h: np.ndarray, x: np.ndarray, restart: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the new state, and emit it too."""
    h = np.where(restart[:, None], 0, h)
    x_reset, x_keep, x_new = np.split(x @ input_weights, 3, axis=-1)
    h_reset, h_keep, h_new = np.split(h @ state_weights, 3, axis=-1)
    keep = sigmoid(x_keep + h_keep)
    h = keep * h + (1 - keep) * np.tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return h, h


def main() -> None:
    start = np.zeros((BATCH, WIDTH), np.float32)
    x = rng.standard_normal((BATCH, STEPS, WIDTH), np.float32)
    restarts = rng.random((BATCH, STEPS)) < 0.01

    (last,), (states,) = kf.scan(kf.fuse(cell), [start], [x, restarts], input_axes=1, output_axes=1)

    _, (expected,) = kf.scan(cell, [start], [x, restarts], input_axes=1, output_axes=1)
    np.testing.assert_allclose(states, expected, atol=1e-5)
    np.testing.assert_array_equal(last, states[:, -1])
    print(f"states of shape {states.shape}, as the unfused body gives")


if __name__ == "__main__":
    main()
