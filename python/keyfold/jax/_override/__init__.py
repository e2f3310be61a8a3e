"""The lowerings that `enable()` gives to JAX's own primitives."""
