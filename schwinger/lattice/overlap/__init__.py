"""Overlap fermions."""
