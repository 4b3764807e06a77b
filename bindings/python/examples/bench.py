"""`wavelift bench` through the Python interface: bench.py TARGET FILE..."""

import sys
import timeit
from functools import partial
from pathlib import Path

import wavelift

target, *paths = sys.argv[1:]
for path in paths:
    work = partial(wavelift.compile, Path(path).read_text(), target)
    print(f"{path}\t{min(timeit.repeat(work, number=1, repeat=500)) * 1e6:.1f}")
