"""What a model family provides."""

from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.errors import InputError, quoted, suggestion


class Model:
    """A family with some parameters fixed. `fit` fills in the rest. Rows are always n by d."""

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    aliases: ClassVar[Mapping[str, str]] = {}
    multivariate: ClassVar[bool] = False

    def __init__(self, given: Mapping[str, Any], dimension: int) -> None:
        if dimension > 1 and not self.multivariate:
            raise InputError(f"{self.name} describes one column, not {dimension}. normal, t and gmm take several.")
        self.dimension = dimension
        self.values: dict[str, Any] = {}
        for key, value in given.items():
            name, value = self.canonical(self.aliases.get(key, key), value)
            if name not in self.parameters:
                known = [*self.parameters, *self.aliases]
                raise InputError(f"{self.name} has no parameter {quoted(key)}. {suggestion(key, known)}")
            if name in self.values:
                raise InputError(f"{self.name} was given {name} twice, once as {key}. Keep one.")
            self.values[name] = self.checked(name, value)
        self.free = tuple(name for name in self.parameters if name not in self.values)

    def canonical(self, name: str, value: Any) -> tuple[str, Any]:
        """Turns another way to state a parameter, such as sd for cov, into the stored one."""
        return name, value

    def checked(self, name: str, value: Any) -> Any:
        raise NotImplementedError

    def array(self, name: str, value: Any, shape: tuple[int, ...] = (), positive: bool = False) -> Array:
        try:
            array = np.array(value, float)
            array = array.reshape(shape) if array.size == np.prod(shape) else np.broadcast_to(array, shape).copy()
            valid = np.isfinite(array).all() and np.abs(array).max() < 1e150 and not (positive and (array <= 0).any())
        except (TypeError, ValueError, OverflowError):
            valid = False
        if not valid:
            kind = "positive number" if positive else "finite number"
            wanted = f"{' by '.join(map(str, shape))} {kind}s" if np.prod(shape) > 1 else f"a {kind}"
            raise InputError(f"{self.name}: {name} must be {wanted}, not {quoted(value)}.")
        return array

    def with_values(self, **values: Any) -> Self:
        """A copy with these values for its free parameters."""
        changed = copy(self)
        changed.values = self.values | {name: value for name, value in values.items() if name in self.free}
        return changed

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def log_density(self, x: Array) -> Array:
        raise NotImplementedError

    def score(self, x: Array) -> Array:
        """The gradient of the log density in x."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        raise NotImplementedError

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        """Maximum likelihood for the free parameters, starting from their present values if they have any."""
        raise NotImplementedError

    def parameter_scores(self, x: Array) -> Array:
        """Columns that span the gradient of the log density in the free parameters."""
        raise NotImplementedError

    def regular(self, x: Array) -> bool:
        """Whether a fit to these rows behaves like a smooth maximum-likelihood estimate."""
        return True

    def _free_columns(self, x: Array, **scores: Array) -> Array:
        return np.column_stack([np.empty((len(x), 0)), *(scores[name] for name in self.free if name in scores)])

    def describe(self) -> dict[str, Any]:
        return {name: self.values[name] for name in self.parameters}
