"""Errors and their guards, reweighting and comparison."""
