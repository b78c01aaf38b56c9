"""The generator and the keys of docs/random.md in NumPy, and tests of distributions."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

Words = tuple[np.ndarray, np.ndarray]


def threefry(key: Iterable[ArrayLike], counter: Iterable[ArrayLike]) -> Words:
    """Threefry-2x32 with 20 rounds."""
    keys = [np.array(word, np.uint32, ndmin=1) for word in key]
    keys.append(keys[0] ^ keys[1] ^ np.uint32(0x1BD11BDA))
    first, second = (np.array(word, np.uint32, ndmin=1) for word in counter)
    x: np.ndarray = first + keys[0]
    y: np.ndarray = second + keys[1]
    for step in range(20):
        rotation = [13, 15, 26, 6, 17, 29, 16, 24][step % 8]
        x = x + y
        y = ((y << rotation) | (y >> (32 - rotation))) ^ x
        if step % 4 == 3:
            group = step // 4 + 1
            x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + np.uint32(group)
    return x, y


def halves(number: int) -> tuple[int, int]:
    return number % 2**32, number >> 32


def make_key(label: str, seed: int = 0, call: int = 0, iterations: Sequence[int] = ()) -> ArrayLike:
    """`label` is like "0:name", and `iterations` start with the innermost loop's."""
    digest = np.frombuffer(hashlib.md5(label.encode()).digest(), "<u4").reshape(2, 2)
    key = threefry(halves(seed), digest ^ np.array(halves(call), np.uint32)[:, None])[0]
    for iteration in iterations:
        key = threefry(key, [iteration, [0, 1]])[0]
    return key


def bits(key: ArrayLike, shape: Sequence[int], first: int = 0) -> Words:
    positions = first + np.arange(math.prod(shape), dtype=np.uint64)
    x, y = threefry(np.asarray(key), [positions % 2**32, positions >> 32])
    return x.reshape(shape), y.reshape(shape)


def uniform(key: ArrayLike, shape: Sequence[int]) -> np.ndarray:
    return np.asarray((bits(key, shape)[0] >> 8) / 2**24, np.float32)


def normal(key: ArrayLike, shape: Sequence[int]) -> np.ndarray:
    x, y = bits(key, shape)
    fraction = np.float32(x >> 1) * np.float32(2**-31) + np.float32(2**-32)
    radius = np.sqrt(-2 * np.log(fraction.astype(np.float64)))
    return np.asarray(radius * np.cos(2 * np.pi * (y >> 8) / 2**24), np.float32)


def normal_share(x: np.ndarray) -> np.ndarray:
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def assert_distributed(
    samples: np.ndarray, share_below: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Kolmogorov and Smirnov's test, at the level of 0.001."""
    shares = share_below(np.sort(samples.astype(np.float64), axis=None))
    steps = np.arange(shares.size + 1) / shares.size
    distance = max((steps[1:] - shares).max(), (shares - steps[:-1]).max())
    assert distance * math.sqrt(shares.size) < 1.95


def assert_counts(classes: np.ndarray, probabilities: np.ndarray) -> None:
    """Pearson's test, at the level of 0.001 by Wilson and Hilferty's approximation."""
    counts = np.bincount(classes.ravel(), minlength=probabilities.size)
    assert counts.size == probabilities.size
    assert not counts[probabilities == 0].any()
    expected = probabilities[probabilities > 0] * classes.size
    statistic = ((counts[probabilities > 0] - expected) ** 2 / expected).sum()
    if freedom := expected.size - 1:
        spread = 2 / (9 * freedom)
        assert (statistic / freedom) ** (1 / 3) < 1 - spread + 3.09 * math.sqrt(spread)


def assert_independent(rows: Sequence[np.ndarray]) -> None:
    """No two are correlated, as they stand or with one moved along by an element."""
    stacked = np.stack([np.ravel(row) for row in rows])
    both = np.concatenate([stacked[:, 1:], stacked[:, :-1]])
    excess = np.corrcoef(both) - np.eye(len(both))
    assert np.abs(excess).max() * math.sqrt(both.shape[1]) < 4.5
