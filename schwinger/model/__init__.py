"""A run file's keys as physics: the settings, plug-ins, and the chain that the runner advances."""
