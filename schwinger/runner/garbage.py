"""The garbage collector's settings for our own processes. A user's Python session keeps its own."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Imports make 10⁵ lasting objects, which the default threshold of 700 would scan again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # the system takes the memory back faster than a last collection does
