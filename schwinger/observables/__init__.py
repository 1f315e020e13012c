"""What is measured on a field."""
