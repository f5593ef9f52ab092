"""The real analyser, for workers that start quickly: py3langid's model is unpacked once for all of them.

Unpacking it is half of a worker's start, and the tests start hundreds. Commands that are not preloaded
unpack it as a user's do.
"""

import os
import sys
from pathlib import Path

import numpy as np
from py3langid import __version__, langid

from crawler.analysis.page import analyse_page

__all__ = ["analyse_page"]

PARTS = [Path(sys.prefix, f"py3langid-{__version__}-{number}.npy") for number in range(6)]
unpack = langid._load_model_file


def load(path):
    if not PARTS[-1].exists():
        for file, part in zip(PARTS, unpack(path), strict=True):
            np.save(draft := file.with_suffix(f".{os.getpid()}.npy"), part)
            draft.replace(file)
    weights, priors, classes, moves, rows, outputs = (np.load(file, mmap_mode="r") for file in PARTS)
    return weights, priors, classes.tolist(), memoryview(moves), memoryview(rows), memoryview(outputs)


if os.access(sys.prefix, os.W_OK):
    langid._load_model_file = load
