"""Run files, chunks, locks and the runner. Knows no physics."""
