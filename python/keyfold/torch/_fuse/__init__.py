"""PyTorch's meaning for what a fused body does with tensors."""
