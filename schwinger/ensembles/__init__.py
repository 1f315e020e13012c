"""The Schwinger model's settings and stored ensembles."""
