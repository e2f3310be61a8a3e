"""The examples of reproducible training, run as a user would run them."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(package, *arguments):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_trainings_give_identical_weights():
    output = run("transformers", EXAMPLES / "train_twice.py")
    *stock, first, second = re.findall(r"weights (\w{16}), loss ([\d.]+)", output)
    assert first == second
    assert float(first[1]) < 4  # Guessing gets 5.5.
    # PyTorch's threads race, but may happen to take turns on a busy machine.
    assert len(stock) == 2


def test_torchrun_gives_equal_digests_on_one_process_and_three():
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    digests = []
    for size in (1, 3):
        launch = ["-m", "torch.distributed.run", *loopback, f"--nproc-per-node={size}"]
        output = run("torch", *launch, EXAMPLES / "distributed_digest.py")
        assert f"world size {size}" in output
        digests.append(re.findall(r"digest of .*", output))
    assert len(digests[0]) == 3 and digests[0] == digests[1]
