"""Wilson fermions."""
