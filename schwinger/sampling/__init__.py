"""Updates, the global accept step and warm-up."""
