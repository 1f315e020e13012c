"""The density of states on a stored ensemble."""
