"""What users hold and combine: ensembles, comparisons, continuum limits and densities of states."""
