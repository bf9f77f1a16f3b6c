"""What the simulation benchmarks share: arguments, a pool of one-thread workers, and Markdown tables."""

import argparse
import os
import re
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np


def parser(description, repeats):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the rows whose name matches")
    parser.add_argument("--repeats", type=int, help=f"datasets a row (default: {repeats})")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--no-peers", action="store_true", help="leave out hyppo, dcor and causal-learn")
    parser.add_argument("--text", metavar="CSV", help="aligned sentences, in two columns, for the text rows")
    return parser


def chosen(names, options):
    return [name for name in names if re.search(options.only, name)]


def pool(options):
    for name in ("KERNELTEST_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[name] = "1"
    # Otherwise the C library returns each freed matrix to the system, which takes a sixth of the time.
    os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**28)
    if options.text:
        os.environ["BENCHMARK_TEXT"] = options.text
    return ProcessPoolExecutor(options.workers, get_context("spawn"), warnings.simplefilter, ("ignore",))


def generator(name, repeat):
    """The same datasets for every method that meets this problem."""
    return np.random.default_rng([zlib.crc32(name.encode()), repeat])


def repeat(workers, trial, count, *labels):
    """`trial(*labels, number)` for each number."""
    columns = [[label] * count for label in labels]
    results = list(workers.map(trial, *columns, range(count), chunksize=max(1, count // 40)))
    return np.array(results, float)


def heading(*names):
    print("| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def row(*cells):
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)
