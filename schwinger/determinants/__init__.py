"""Stochastic estimates of the fermion action."""
