"""Discounted returns of a reinforcement-learning rollout whose episodes end at random steps.

The return is G[t] = reward[t] + discount * G[t + 1], and starts afresh where an episode ends. That
is a reversed running sum with a decay.
"""

import numpy as np

import keyfold as kf

DISCOUNT = np.float32(0.99)


def returns_of_one_environment(rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each episode is a segment, so its returns have the same bits wherever it lies."""
    episodes = kf.cumsum(ends, exclusive=True)
    return np.asarray(kf.cumsum(rewards, reverse=True, segments=episodes, decay=DISCOUNT))


def returns_of_many_environments(rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The columns' episodes end at different steps, so there a decay of 0 cuts the sum."""
    return np.asarray(kf.cumsum(rewards, reverse=True, decay=DISCOUNT * ~ends))


def returns_by_loop(rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
    returns = rewards.astype(np.float64)
    for step in reversed(range(len(rewards) - 1)):
        returns[step] += DISCOUNT * ~ends[step] * returns[step + 1]
    return returns


def main() -> None:
    rng = np.random.default_rng(0)
    rewards = rng.random((2048, 64), np.float32)  # (steps, environments)
    ends = rng.random(rewards.shape) < 1 / 300
    expected = returns_by_loop(rewards, ends)

    returns = returns_of_many_environments(rewards, ends)
    np.testing.assert_allclose(returns, expected, rtol=1e-5)
    first = returns_of_one_environment(rewards[:, 0], ends[:, 0])
    np.testing.assert_allclose(first, expected[:, 0], rtol=1e-5)
    print(f"{ends.sum()} episodes ended; the mean return is {returns.mean():.2f}, as a loop gives")


if __name__ == "__main__":
    main()
