"""What `enable()` does to `torch.compile`."""
