"""Densities of states from slope samples, for any system."""
