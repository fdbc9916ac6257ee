"""Gradient formulas that torch and JAX share. Every reduction in them is one of samebits'."""
