"""Sparse factorisations, conjugate gradients, Lanczos and vector types. No physics."""
