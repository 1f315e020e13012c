"""The guide: a cheap model of the fermion action, which shapes proposals."""
