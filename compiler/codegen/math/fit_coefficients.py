"""Fits the approximations behind the f32 functions, and prints Coefficients.h.

python fit_coefficients.py | clang-format-22 --assume-filename=Coefficients.h > Coefficients.h
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Curve = Callable[[Array], Array]


@dataclass
class Polynomial:
    """Approximates `exact(x)` by `lead(x)` plus multiples of `powers` of x, in relative error."""

    name: str
    formula: str
    exact: Curve
    lead: Curve
    powers: range
    interval: tuple[float, float]
    dtype: type[np.floating] = np.float32


def sample(low: float, high: float) -> Array:
    """Chebyshev nodes, which crowd where the error swings fastest and avoid the ends and zero."""
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(1000) + 0.5) / 1000)) / 2


def minimax(basis: Array, goal: Array) -> Array:
    """Minimizes the largest of |basis @ c - goal| by Lawson's reweighted least squares."""
    orthogonal, triangle = np.linalg.qr(basis)
    weights = np.ones_like(goal)
    for _ in range(200):
        weighted = orthogonal.T * weights
        solution = np.linalg.solve(weighted @ orthogonal, weighted @ goal)
        weights *= np.abs(orthogonal @ solution - goal)
        weights = weights / weights.max() + 1e-12
    return np.linalg.solve(triangle, solution).astype(np.float64)


def minimax_rounded(basis: Array, goal: Array, dtype: type[np.floating]) -> Array:
    """Rounds one coefficient at a time, so that the later ones can make up for it."""
    result = np.zeros(basis.shape[1])
    for index in range(len(result)):
        result[index] = dtype(minimax(basis[:, index:], goal - basis @ result)[0])
    return result


def powers_of(x: Array, powers: range) -> Array:
    return np.stack([x**power for power in powers], axis=1)


def declare(name: str, values: Array) -> str:
    digits = (float(value).hex().split("p") for value in values)
    literals = ", ".join(f"{mantissa.rstrip('0')}p{exponent}" for mantissa, exponent in digits)
    return f"inline constexpr double {name}[] = {{{literals}}};"


def describe(formula: str, interval: tuple[float, float], error: float) -> str:
    return f"/// {formula} on [{interval[0]:.3g}, {interval[1]:.3g}], within {error:.1e}."


def fit_polynomial(fit: Polynomial) -> str:
    x = sample(*fit.interval)
    basis = powers_of(x, fit.powers) / fit.exact(x)[:, None]
    goal = 1 - fit.lead(x) / fit.exact(x)
    values = minimax_rounded(basis, goal, fit.dtype)
    error = np.abs(basis @ values - goal).max()
    return f"{describe(fit.formula, fit.interval, error)}\n{declare(fit.name, values)}"


def fit_erf(upper_terms: int, lower_terms: int, limit: float) -> str:
    """Fits the quotient y, made linear by dividing by the previous round's denominator."""
    x = sample(0, limit)
    exact = np.array([math.erf(value) for value in x])
    y = exact / (1 + np.sqrt((1 - exact) * (1 + exact)))
    # Erf stops depending on y as y nears 1. The floor stands for the second-order term.
    sensitivity = (1 - y * y) / (1 + y * y) + 1e-3
    sensitivity *= 1 + np.exp(-x * x)  # rounding takes more of the budget for small x
    upper = powers_of(x, range(3, 2 * upper_terms + 3, 2))
    lower = powers_of(x, range(0, 2 * lower_terms, 2))
    basis = np.hstack([lower, -upper / y[:, None]])
    weights = sensitivity
    for dtype in [np.float64] * 5 + [np.float32]:
        values = minimax_rounded(basis * weights[:, None], x / y * weights, dtype)
        denominator = lower @ values[:lower_terms]
        weights = sensitivity / denominator
    y = (x + upper @ values[lower_terms:]) / denominator
    error = np.abs(2 * y / (1 + y * y) / exact - 1).max()
    return "\n".join(
        [
            describe("erf(x) = 2y / (1 + y^2), y = (x + x^3 P(x^2)) / Q(x^2)", (0, limit), error),
            declare("erfP", values[lower_terms:]),
            declare("erfQ", values[:lower_terms]),
        ]
    )


def identity(x: Array) -> Array:
    return x


def odd(name: str, exact: Curve, terms: int, limit: float) -> Polynomial:
    formula = f"{name}(x) = x + x^3 P(x^2)"
    return Polynomial(f"{name}P", formula, exact, identity, range(3, 2 * terms + 3, 2), (0, limit))


# The reduced ranges are a little wider than in theory, as the quotient that picks them is rounded.
OCTAVE = (-0.3467, 0.3467)
QUADRANT = 0.8
MANTISSA = (math.sqrt(0.5) - 1, math.sqrt(2) - 1)

# fmt: off
POLYNOMIALS = [
    Polynomial("expP", "exp(x) = 1 + x P(x)", np.exp, np.ones_like, range(1, 6), OCTAVE),
    Polynomial("expm1P", "expm1(x) = x + x^2 P(x)", np.expm1, identity, range(2, 7), OCTAVE),
    Polynomial("logP", "log(1 + x) = x + x^2 P(x)", np.log1p, identity, range(2, 10), MANTISSA),
    Polynomial("wideLog2P", "log2((1 + x) / (1 - x)) = x P(x^2)",
               lambda x: 2 * np.arctanh(x) / math.log(2), np.zeros_like, range(1, 11, 2),
               (0, 0.1716), np.float64),
    Polynomial("wideExp2P", "2^x = 1 + x P(x)", np.exp2, np.ones_like, range(1, 7), (-0.5, 0.5),
               np.float64),
    Polynomial("cosP", "cos(x) = 1 + x^2 P(x^2)", np.cos, np.ones_like, range(2, 8, 2),
               (0, QUADRANT)),
    odd("sin", np.sin, 3, QUADRANT),
    odd("tan", np.tan, 6, QUADRANT),
    odd("asin", np.arcsin, 5, 0.5),
    odd("atan", np.arctan, 8, 1),
    odd("sinh", np.sinh, 4, 2),
]
# fmt: on

HEADER = """\
// Written by fit_coefficients.py. Coefficients are lowest power first, and errors are relative.
#pragma once

namespace tenon::scalar {"""

if __name__ == "__main__":
    fits = [*map(fit_polynomial, POLYNOMIALS), fit_erf(3, 5, 4)]
    print("\n\n".join([HEADER, *fits, "} // namespace tenon::scalar"]))
