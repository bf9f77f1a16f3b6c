"""Kernel hypothesis tests for tables: fit, independence, interaction and drift."""

from typing import TYPE_CHECKING, Any

from kerneltest.errors import InputError
from kerneltest.result import Result, Results

if TYPE_CHECKING:
    from kerneltest.api import check, drift, fsic, gof, indep, interaction, scan

__version__ = "0.1.0"
__all__ = ["InputError", "Result", "Results", "check", "drift", "fsic", "gof", "indep", "interaction", "scan"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `kerneltest --help` loads neither NumPy nor pandas.
    if name in __all__:
        from kerneltest import api

        return getattr(api, name)
    raise AttributeError(f"module 'kerneltest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
