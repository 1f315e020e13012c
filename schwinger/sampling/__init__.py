"""Proposals, the guide, the global accept step and warm-up."""
