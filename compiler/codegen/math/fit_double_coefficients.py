"""Fits the approximations behind the f64 functions, and prints DoubleCoefficients.h.

python fit_double_coefficients.py | clang-format-22 --assume-filename=x.h > DoubleCoefficients.h
"""

from collections.abc import Callable

import mpmath
from mpmath import mp, mpf

Curve = Callable[[mpf], mpf]


def spell(value: mpf) -> str:
    mantissa, exponent = float(value).hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}"


def declare(name: str, comment: str, literals: list[str], element: str = "double") -> str:
    return f"/// {comment}\ninline constexpr {element} {name}[] = {{{', '.join(literals)}}};"


def fit(name: str, formula: str, exact: Curve, low: float, high: float, terms: int) -> str:
    """Interpolation at Chebyshev's nodes is within a bit of the best polynomial."""
    # Some curves are 0 / 0 at the origin.
    values, error = mpmath.chebyfit(lambda x: exact(x + 1e-25), [low, high], terms, error=True)
    comment = f"{formula}. On [{low:.3g}, {high:.3g}], P is within {float(error):.1e}."
    return declare(name, comment, [spell(value) for value in reversed(values)])


def fit_odd(name: str, exact: Curve, limit: float, terms: int) -> str:
    def rest(square: mpf) -> mpf:
        return (exact(mp.sqrt(square)) / mp.sqrt(square) - 1) / square

    return fit(f"{name}P", f"{name}(x) = x + x^3 P(x^2)", rest, 0, limit**2, terms)


def scaled_erfc(t: mpf) -> mpf:
    x = 2 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x)


def split(name: str, comment: str, value: mpf, widths: list[int]) -> str:
    parts = []
    for width in widths:
        with mp.workprec(width):
            parts.append(+value)
        value -= parts[-1]
    return declare(name, comment, [spell(part) for part in parts])


def list_turn_bits(words: int) -> str:
    with mp.workprec(64 * words + 64):
        bits = int(mp.floor(mp.ldexp(1 / (2 * mp.pi), 64 * (words - 1))))
    literals = [f"{bits >> 64 * word & (2**64 - 1):#018x}" for word in reversed(range(words))]
    comment = "The bits of 1 / (2 pi). The first word is the integer part."
    return declare("turnsPerRadian", comment, literals, "uint64_t")


HEADER = """\
// Written by fit_double_coefficients.py. Coefficients are lowest power first.
#pragma once

#include <cstdint>

namespace tenon::scalar::f64 {"""

if __name__ == "__main__":
    mp.dps = 120
    # fmt: off
    tables = [
        fit("expm1P", "expm1(x) = x + x^2 P(x)", lambda x: (mp.expm1(x) - x) / x**2,
            -0.3467, 0.3467, 11),
        fit("logP", "log((1 + x) / (1 - x)) = 2x + 2x^3 / 3 + x^5 P(x^2)",
            lambda t: (2 * mp.atanh(mp.sqrt(t)) / mp.sqrt(t) - 2 - 2 * t / 3) / t**2,
            0, 0.1716**2, 8),
        fit("cosP", "cos(x) = 1 + x^2 P(x^2)", lambda t: (mp.cos(mp.sqrt(t)) - 1) / t, 0, 0.62, 7),
        fit_odd("sin", mp.sin, 0.787, 7),
        fit_odd("asin", mp.asin, 0.5, 13),
        fit_odd("atan", mp.atan, 1, 21),
        fit_odd("sinh", mp.sinh, 2, 9),
        fit("erfP", "erf(x) = x + x P(x^2)", lambda t: mp.erf(mp.sqrt(t)) / mp.sqrt(t) - 1,
            0, 1, 12),
        fit("erfcP", "erfc(x) = exp(-x^2) P((x - 2) / (x + 2))", scaled_erfc, -1 / 3, 0.5, 16),
        split("ln2Parts", "The first times an exponent is exact.", mp.log(2), [40, 53]),
        split("quadrantParts", "Of pi / 2.", mp.pi / 2, [53] * 3),
        split("shortQuadrantParts", "The first three have 33 bits.", mp.pi / 2, [33] * 3 + [53]),
        list_turn_bits(20),
    ]
    # fmt: on
    print("\n\n".join([HEADER, *tables, "} // namespace tenon::scalar::f64"]))
