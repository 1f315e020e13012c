"""Whole fields drawn from a density that is close to the target."""
