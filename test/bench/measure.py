"""Timing on a noisy machine: contenders take turns, and each is judged by its median."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

Call = Callable[[], object]

SAMPLE_SECONDS = 1e-3


def time_calls(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def median_seconds(
    calls: Mapping[str, Call], seconds: float, pause: float = 0.0, rounds: int = 5
) -> dict[str, float]:
    """Times each call for about `seconds` in all. `pause` lets a contender's threads stop spinning
    before the next one starts."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            call()
            count = math.ceil(SAMPLE_SECONDS / time_calls(call, 1))
            deadline = time.perf_counter() + seconds / rounds
            samples[name].append(time_calls(call, count))
            while time.perf_counter() < deadline:
                samples[name].append(time_calls(call, count))
    return {name: statistics.median(times) for name, times in samples.items()}


def format_seconds(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(titles: Sequence[str]) -> None:
    print_row(titles)
    print_row(["---"] + ["---:"] * (len(titles) - 1))
