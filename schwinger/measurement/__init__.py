"""From stored steps to one judged result."""
