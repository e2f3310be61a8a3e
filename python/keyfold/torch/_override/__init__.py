"""keyfold's kernels in the place of PyTorch's own."""
