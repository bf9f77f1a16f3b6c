"""Families of one column."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from kerneltest.data.columns import Array
from kerneltest.errors import InputError
from kerneltest.models.base import Model

# Only a guard: these fits converge in about ten.
_NEWTON_STEPS = 100


class Univariate(Model):
    # Parameters that may be any number; the others must be positive.
    signed: ClassVar[tuple[str, ...]] = ()

    def checked(self, name: str, value: Any) -> float:
        return float(self.array(name, value, positive=name not in self.signed))

    @property
    def theta(self) -> list[float]:
        return [self.values[name] for name in self.parameters]


class Bounded(Univariate):
    """Its density may be infinite at an edge, so rounded values are redrawn through the distribution function."""

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def cdf(self, x: Array) -> Array:
        raise NotImplementedError

    def quantile(self, p: Array) -> Array:
        raise NotImplementedError


class LocationScale(Univariate):
    parameters = ("loc", "scale")
    signed = ("loc",)
    aliases: ClassVar[dict[str, str]] = {"mean": "loc", "location": "loc"}

    def standardised(self, x: Array) -> Array:
        return (x - self.values["loc"]) / self.values["scale"]


class Logistic(LocationScale):
    name = "logistic"

    def log_density(self, x: Array) -> Array:
        z = np.abs(self.standardised(x[:, 0]))
        return -z - 2 * np.log1p(np.exp(-z)) - np.log(self.values["scale"])

    def score(self, x: Array) -> Array:
        return -np.tanh(self.standardised(x) / 2) / self.values["scale"]

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.logistic(self.values["loc"], self.values["scale"], (n, 1))

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        model = self.with_values(loc=x.mean())
        model = model.with_values(scale=0.72 * np.abs(x - model.values["loc"]).mean())
        for _ in range(10 * _NEWTON_STEPS):
            # Reweighted least squares, which never lowers the likelihood.
            (loc, scale), z = model.theta, model.standardised(x[:, 0])
            weights = np.tanh((np.abs(z) + 1e-9) / 2) / (np.abs(z) + 1e-9)
            model = model.with_values(
                loc=loc + scale * (weights @ z) / weights.sum(),
                scale=scale * np.sqrt(weights @ z**2 / len(z)),
            )
            if np.abs(np.subtract(model.theta, (loc, scale))).max() < 1e-6 * scale:
                break
        return model

    def parameter_scores(self, x: Array) -> Array:
        z = self.standardised(x)
        return self._free_columns(x, loc=np.tanh(z / 2), scale=z * np.tanh(z / 2) - 1)


class Laplace(LocationScale):
    name = "laplace"

    def log_density(self, x: Array) -> Array:
        return -np.abs(self.standardised(x[:, 0])) - np.log(2 * self.values["scale"])

    def score(self, x: Array) -> Array:
        return -np.sign(self.standardised(x)) / self.values["scale"]

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.laplace(self.values["loc"], self.values["scale"], (n, 1))

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        model = self.with_values(loc=np.median(x))
        return model.with_values(scale=np.abs(x - model.values["loc"]).mean())

    def parameter_scores(self, x: Array) -> Array:
        z = self.standardised(x)
        return self._free_columns(x, loc=np.sign(z), scale=np.abs(z) - 1)


class Lognormal(Bounded):
    name = "lognormal"
    parameters = ("mu", "sigma")
    signed = ("mu",)
    aliases: ClassVar[dict[str, str]] = {"meanlog": "mu", "sdlog": "sigma"}

    def standardised(self, x: Array) -> Array:
        return (np.log(np.maximum(x, 1e-300)) - self.values["mu"]) / self.values["sigma"]

    def log_density(self, x: Array) -> Array:
        return (-(self.standardised(x) ** 2) / 2 - np.log(x * self.values["sigma"] * np.sqrt(2 * np.pi)))[:, 0]

    def score(self, x: Array) -> Array:
        return -(1 + self.standardised(x) / self.values["sigma"]) / x

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.lognormal(self.values["mu"], self.values["sigma"], (n, 1))

    def cdf(self, x: Array) -> Array:
        return special.ndtr(self.standardised(x))

    def quantile(self, p: Array) -> Array:
        return np.exp(self.values["mu"] + self.values["sigma"] * special.ndtri(p))

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        model = self.with_values(mu=np.log(x).mean())
        return model.with_values(sigma=np.sqrt(np.mean((np.log(x) - model.values["mu"]) ** 2)))

    def parameter_scores(self, x: Array) -> Array:
        return self._free_columns(x, mu=self.standardised(x), sigma=self.standardised(x) ** 2 - 1)


class Gamma(Bounded):
    name = "gamma"
    parameters: ClassVar[tuple[str, ...]] = ("shape", "rate")
    aliases: ClassVar[dict[str, str]] = {"scale": "scale"}

    def canonical(self, name: str, value: Any) -> tuple[str, Any]:
        return ("rate", 1 / self.checked(name, value)) if name == "scale" else (name, value)

    @property
    def shape(self) -> float:
        return self.values.get("shape", 1.0)

    def log_density(self, x: Array) -> Array:
        rate = self.values["rate"]
        return (special.xlogy(self.shape - 1, rate * x) - rate * x + np.log(rate) - special.gammaln(self.shape))[:, 0]

    def score(self, x: Array) -> Array:
        return (self.shape - 1) / x - self.values["rate"]

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.gamma(self.shape, 1 / self.values["rate"], (n, 1))

    def cdf(self, x: Array) -> Array:
        return special.gammainc(self.shape, self.values["rate"] * x)

    def quantile(self, p: Array) -> Array:
        return special.gammaincinv(self.shape, p) / self.values["rate"]

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        shape, mean = self.shape, x.mean()
        if "shape" in self.free:
            profiled = "rate" in self.free
            # The likelihood equation is digamma(shape) - log(shape)·profiled = target.
            target = np.log(x * (1 / mean if profiled else self.values["rate"])).mean()
            shape = 0.5 / max(-target, 1e-12) if profiled else np.exp(np.clip(target, -5, 50))
            for _ in range(_NEWTON_STEPS):
                gap = special.digamma(shape) - profiled * np.log(shape) - target
                step = np.clip(gap / max(shape * special.zeta(2, shape) - profiled, 1e-300), -1, 1)
                shape *= np.exp(-step)
                if abs(step) < 1e-9:
                    break
        return self.with_values(shape=shape, rate=shape / mean)

    def parameter_scores(self, x: Array) -> Array:
        scaled = self.values["rate"] * x
        return self._free_columns(x, shape=np.log(scaled) - special.digamma(self.shape), rate=self.shape - scaled)


class Exponential(Gamma):
    name = "exponential"
    parameters = ("rate",)
    aliases: ClassVar[dict[str, str]] = {"scale": "scale", "mean": "scale"}


class Beta(Bounded):
    name = "beta"
    parameters = ("a", "b")
    aliases: ClassVar[dict[str, str]] = {"alpha": "a", "beta": "b"}

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def log_density(self, x: Array) -> Array:
        a, b = self.theta
        return (special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))[:, 0]

    def score(self, x: Array) -> Array:
        a, b = self.theta
        return (a - 1) / x - (b - 1) / (1 - x)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.beta(self.values["a"], self.values["b"], (n, 1))

    def cdf(self, x: Array) -> Array:
        return special.betainc(self.values["a"], self.values["b"], x)

    def quantile(self, p: Array) -> Array:
        return special.betaincinv(self.values["a"], self.values["b"], p)

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        mean, logs = x.mean(), np.array([np.log(x).mean(), np.log1p(-x).mean()])
        total = max(mean * (1 - mean) / x.var() - 1, 0.01)
        theta = np.array(self.with_values(a=mean * total, b=(1 - mean) * total).theta)
        free = np.array([name in self.free for name in self.parameters])
        for _ in range(_NEWTON_STEPS):
            gradient = logs - special.digamma(theta) + special.digamma(theta.sum())
            information = np.diag(special.zeta(2, theta)) - special.zeta(2, theta.sum())
            step = np.linalg.lstsq(information[np.ix_(free, free)], gradient[free], rcond=None)[0] / theta[free]
            theta[free] *= 1 + np.maximum(step, -0.5)
            if np.abs(step).max() < 1e-9:
                break
        return self.with_values(a=theta[0], b=theta[1])

    def parameter_scores(self, x: Array) -> Array:
        a, b = special.digamma(self.theta) - special.digamma(sum(self.theta))
        return self._free_columns(x, a=np.log(x) - a, b=np.log1p(-x) - b)


class Uniform(Bounded):
    name = "uniform"
    parameters = signed = ("low", "high")
    aliases: ClassVar[dict[str, str]] = {"a": "low", "b": "high", "min": "low", "max": "high"}

    def support(self) -> tuple[float, float]:
        low, high = self.values.get("low", -np.inf), self.values.get("high", np.inf)
        if low >= high:
            raise InputError(f"uniform needs low below high, not {low:g} and {high:g}.")
        return low, high

    def log_density(self, x: Array) -> Array:
        return np.full(len(x), -np.log(np.ptp(self.theta)))

    def score(self, x: Array) -> Array:
        return np.zeros_like(x)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(*self.support(), (n, 1))

    def cdf(self, x: Array) -> Array:
        return (x - self.values["low"]) / np.ptp(self.theta)

    def quantile(self, p: Array) -> Array:
        return self.values["low"] + p * np.ptp(self.theta)

    def fit(self, x: Array, rng: np.random.Generator) -> Self:
        return self.with_values(low=x.min(), high=x.max())

    def parameter_scores(self, x: Array) -> Array:
        return self._free_columns(x)

    def interior(self, x: Array, step: float) -> tuple["Uniform", Array]:
        """Given the extreme values, the rows between them are exactly uniform: a fixed model, with no refitting."""
        low, high = self.theta
        inside = np.ones(len(x), bool)
        if "low" in self.free:
            low, inside = x.min() + step / 2, inside & (x[:, 0] > x.min())
        if "high" in self.free:
            high, inside = x.max() - step / 2, inside & (x[:, 0] < x.max())
        return Uniform({"low": low, "high": high}, 1), inside
