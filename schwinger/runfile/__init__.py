"""Run files: YAML, keys, variants and scans."""
