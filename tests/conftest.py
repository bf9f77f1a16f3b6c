import gc
import json
import os
from dataclasses import dataclass
from pathlib import Path

# Tests run side by side, and small matrices gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The workers keep freed memory, which spares the system a sixth of the time.
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**28))

import numpy as np
import pytest
from hypothesis import settings

from kerneltest.cli.main import exit_code

ROOT = Path(__file__).parent.parent
settings.register_profile("seeded", derandomize=True, max_examples=8, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """With so many libraries loaded, each search for cycles would otherwise walk through them all."""
    gc.freeze()
    gc.set_threshold(20_000)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 1), self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Exit 2, with a short message that holds these words."""
        assert self.code == 2, self.out
        assert len(self.err.splitlines()) <= 2 and "Traceback" not in self.err, self.err
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        code = exit_code([str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def samples():
    return ROOT / "sample_data"


@pytest.fixture
def ring(samples):
    return ["indep", samples / "ring.csv", "--x", "x", "--y", "y"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".parquet"):
            content.to_parquet(path)
        else:
            content.to_csv(path, index=False)
        return path

    return write
