"""Planning a run, and carrying it out here or on a cluster. No physics."""
