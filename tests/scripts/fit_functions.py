#!/usr/bin/env python3
"""Fits the polynomials in lower/runtime/vector/, and prints them as C: `fit_functions.py [NAME...]`.

It needs mpmath. Each fit is minimax, by Lawson's reweighted least squares. The coefficients are
rounded one at a time from the lowest, and those that remain are fitted again to make up for it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
from mpmath import mpf

mp.mp.prec = 256
POINTS, FIRST_ROUNDS, LATER_ROUNDS = 120, 40, 5
Function = Callable[[mpf], mpf]


@dataclass
class Fit:
    """`target` as p(x) / q(x), where q(0) is 1. An error in it costs `weight` times as much."""

    target: Function
    weight: Function
    low: float
    high: float
    terms: int
    denominator_terms: int = 1


def relative(target: Function, low: float, high: float, *terms: int) -> Fit:
    return Fit(target, lambda x: 1 / target(x), low, high, *terms)


def exp_rest(terms: int, whole: Function) -> Fit:
    """e^r = 1 + r + r^2 p(r)"""
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / whole(r), -0.3467, 0.3467, terms)


def exp2_rest(terms: int) -> Fit:
    """2^r = 1 + r p(r)"""
    return Fit(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, terms)


def odd_rest(f: Function, high: float, terms: int) -> Fit:
    """f(x) = x + x^3 p(x^2)"""
    return Fit(
        lambda t: (f(mp.sqrt(t)) / mp.sqrt(t) - 1) / t,
        lambda t: t * mp.sqrt(t) / f(mp.sqrt(t)),
        0,
        high**2,
        terms,
    )


def odd(f: Function, high: float, *terms: int) -> Fit:
    """f(x) = x p(x^2) / q(x^2)"""
    return relative(lambda t: f(mp.sqrt(t)) / mp.sqrt(t), 0, high**2, *terms)


def cos_rest(high: float, terms: int) -> Fit:
    """cos(x) = 1 + x^2 p(x^2)"""
    return Fit(lambda t: (mp.cos(mp.sqrt(t)) - 1) / t, lambda t: t / mp.cos(mp.sqrt(t)), 0, high**2, terms)


def log_rest(terms: int) -> Fit:
    """log(1 + f) = f + f^2 p(f)"""
    return Fit(lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f), -0.25, 0.5, terms)


def atanh_tail(terms: int) -> Fit:
    """atanh(s) = s + s^3 / 3 + s^5 p(s^2)"""
    return Fit(lambda t: (mp.atanh(mp.sqrt(t)) / mp.sqrt(t) - 1 - t / 3) / t**2, lambda t: t**2, 0, 0.04, terms)


def scaled_erfc(x: mpf) -> mpf:
    return mp.erfc(x) * mp.exp(x**2)


FITS = {
    "exp_f32_fit": exp_rest(5, mp.exp),
    "log_f32_fit": log_rest(9),
    "tanh_f32_fit": odd(mp.tanh, 9, 5, 5),
    "erf_f32_fit": odd(mp.erf, 3.7, 6, 6),
    # Rounding x^2 costs x^2 ULP, so this fit may be as far off.
    "erfc_f32_fit": Fit(scaled_erfc, lambda x: 1 / scaled_erfc(x) / (1 + x**2), 0, 10.25, 4, 5),
    "sin_f32_fit": odd_rest(mp.sin, 0.85, 3),
    "cos_f32_fit": cos_rest(0.85, 4),
    "atan_f32_fit": odd_rest(mp.atan, 1, 8),
    "exp_f64_fit": exp_rest(11, mp.expm1),
    "log_f64_fit": odd_rest(mp.atanh, 0.2, 8),
    "erf_f64_fit": odd(mp.erf, 1, 12),
    "erfc_f64_fit": relative(scaled_erfc, 0, 27.5, 11, 12),
    "sin_f64_fit": odd_rest(mp.sin, 0.786, 6),
    "cos_f64_fit": cos_rest(0.786, 7),
    "atan_f64_fit": odd_rest(mp.atan, 0.4143, 11),
    "rough_log2_f64_fit": odd(lambda s: 2 * mp.atanh(s) / mp.ln2, 0.2, 5),
    "rough_exp2_f64_fit": exp2_rest(7),
    "fine_log_f64_fit": atanh_tail(8),
}


def rounded(x: mpf, digits: int) -> mpf:
    with mp.workprec(digits):
        return +x


def least_squares(rows: list[list[mpf]], wanted: list[mpf]) -> list[mpf]:
    columns = list(zip(*rows, strict=True))
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    return list(mp.lu_solve(normal, [mp.fdot(a, wanted) for a in columns]))


class Fitter:
    """The unknowns are the coefficients of p, and then those of q but its first."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        shares = [mp.sin(mp.pi * (i + 0.5) / POINTS / 2) ** 2 for i in range(POINTS)]
        self.xs = [fit.low + (fit.high - fit.low) * share for share in shares]
        self.ys = [fit.target(x) for x in self.xs]
        self.weights = [abs(fit.weight(x)) for x in self.xs]
        self.emphasis = [mpf(1)] * POINTS
        self.powers = [*range(fit.terms), *range(1, fit.denominator_terms)]
        self.values = [mpf(0)] * len(self.powers)
        # p(x) - y (q(x) - 1) = y is linear in them.
        self.rows = [
            [x**power * (1 if i < fit.terms else -y) for i, power in enumerate(self.powers)]
            for x, y in zip(self.xs, self.ys, strict=True)
        ]

    def p_and_q(self) -> tuple[list[mpf], list[mpf]]:
        return self.values[: self.fit.terms], [mpf(1), *self.values[self.fit.terms :]]

    def errors(self) -> list[mpf]:
        p, q = (coefficients[::-1] for coefficients in self.p_and_q())
        points = zip(self.xs, self.ys, self.weights, strict=True)
        return [abs(mp.polyval(p, x) / mp.polyval(q, x) - y) * weight for x, y, weight in points]

    def improve(self, free: list[int]) -> None:
        q = self.p_and_q()[1][::-1]
        rows, residuals = [], []
        for i, row in enumerate(self.rows):
            scale = mp.sqrt(self.emphasis[i]) * self.weights[i] / mp.polyval(q, self.xs[i])
            rows.append([row[j] * scale for j in free])
            residuals.append((self.ys[i] - mp.fdot(row, self.values)) * scale)
        for j, step in zip(free, least_squares(rows, residuals), strict=True):
            self.values[j] += step
        errors = self.errors()
        worst = max(errors)
        self.emphasis = [old * (error / worst + 0.1) for old, error in zip(self.emphasis, errors, strict=True)]

    def run(self, digits: int) -> None:
        free, rounds = sorted(range(len(self.powers)), key=lambda i: self.powers[i]), FIRST_ROUNDS
        if self.fit.denominator_terms > 1:  # A quotient is exact at 0, so that erfc(0) is 1.
            at_zero = self.fit.target(mpf(2) ** -200)
            self.values[free.pop(0)] = rounded(at_zero, digits)
        while free:
            for _ in range(rounds):
                self.improve(free)
            lowest, rounds = free.pop(0), LATER_ROUNDS
            self.values[lowest] = rounded(self.values[lowest], digits)


def declaration(name: str, coefficients: list[mpf]) -> str:
    if "f32" in name:
        return f"static const float {name}[] = {{{', '.join(f'{float(c):#.9g}f' for c in coefficients)}}};"
    return f"static const double {name}[] = {{{', '.join(repr(float(c)) for c in coefficients)}}};"


def main() -> None:
    for name in sys.argv[1:] or FITS:
        fitter = Fitter(FITS[name])
        fitter.run(24 if "f32" in name else 53)
        p, q = fitter.p_and_q()
        print(f"// The error is 2^{float(mp.log(max(fitter.errors()), 2)):.1f}.")
        print(declaration(name, p), flush=True)
        if len(q) > 1:
            print(declaration(f"{name}_divisor", q))


if __name__ == "__main__":
    main()
