"""The Wilson line correlator in four-dimensional SU(3)."""
