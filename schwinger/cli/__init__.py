"""The `schwinger` command."""
