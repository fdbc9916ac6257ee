"""Direct calls on JAX's arrays and tracers. docs/jax.md is their manual."""
