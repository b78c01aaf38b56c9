"""Timing on a noisy machine: contenders take turns, and each is judged by its median."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

Call = Callable[[], object]
Clock = Callable[[], float]
Key = TypeVar("Key")

SAMPLE_SECONDS = 1e-3


def time_calls(call: Call, count: int, clock: Clock = time.perf_counter) -> float:
    start = clock()
    for _ in range(count):
        call()
    return (clock() - start) / count


def wait_until_idle() -> None:
    """Returns once the threads of the last contender have stopped spinning for more work."""
    nap = 0.01
    for _ in range(500):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 20:
            return
    raise SystemExit("a contender's threads never sleep, and would slow the others down")


def median_seconds(
    calls: Mapping[Key, Call], seconds: float, rounds: int = 5, clock: Clock = time.perf_counter
) -> dict[Key, float]:
    """Times each call for about `seconds` in all. A turn starts with an untimed call, which wakes
    the contender's threads and fills the caches."""
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            wait_until_idle()
            estimate = time_calls(call, 1)
            count = math.ceil(SAMPLE_SECONDS / time_calls(call, 1)) if estimate < 0.02 else 1
            deadline = time.perf_counter() + seconds / rounds
            samples[key].append(time_calls(call, count, clock))
            while time.perf_counter() < deadline:
                samples[key].append(time_calls(call, count, clock))
    return {key: statistics.median(times) for key, times in samples.items()}


def median_of_turns(calls: Mapping[Key, Call], rounds: int) -> dict[Key, float]:
    """For calls that are warm already, and so long that a turn is one of them."""
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            wait_until_idle()
            samples[key].append(time_calls(call, 1))
    return {key: statistics.median(times) for key, times in samples.items()}


def format_seconds(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def format_bytes(size: float) -> str:
    value, unit = (size / 2**20, "MiB") if size >= 2**20 else (size / 2**10, "KiB")
    return f"{value:.{1 if value < 100 else 0}f} {unit}"


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(titles: Sequence[str]) -> None:
    print_row(titles)
    print_row(["---"] + ["---:"] * (len(titles) - 1))
