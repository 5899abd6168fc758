"""Importing a large SDK makes millions of objects and little garbage. Searching them takes a third of its time."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
