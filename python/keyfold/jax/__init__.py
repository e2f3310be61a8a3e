"""JAX's adapter. It has no public names."""
