"""The benchmark's results, and a function for each Markdown table of them."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from measure import format_bytes, format_seconds, print_header, print_row

from inference.accuracy import SAMPLES, Accuracy
from inference.cases import GROUPS
from inference.footprint import Footprint
from inference.speed import Speeds


@dataclass
class Results:
    peers: list[str]
    peaks: dict[int, float]  # operations a second, for each number of threads
    overhead: Speeds | None = None
    speeds: dict[str, Speeds] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    accuracies: dict[str, Accuracy | None] = field(default_factory=dict)


# A table yields its titles and then its rows. A string is a sentence to go below it.
Lines = Iterator[Sequence[object]]


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def find_speedups(speeds: Speeds, peers: list[str], threads: int) -> dict[str, float]:
    theirs = {peer: speeds.seconds[peer, threads] for peer in peers if peer not in speeds.refusals}
    against = {"ORT": theirs.get("ORT"), "fastest peer": min(theirs.values(), default=None)}
    ours = speeds.seconds["Tenon", threads]
    return {name: seconds / ours for name, seconds in against.items() if seconds}


def speed(results: Results) -> Lines:
    engines, rivals = ["Tenon", *results.peers], ["ORT", "fastest peer"]
    yield ["Model", "Threads", *engines, *(f"vs {rival}" for rival in rivals), "Share of peak"]
    for name, speeds in results.speeds.items():
        for threads, peak in results.peaks.items():
            seconds = [speeds.seconds.get((engine, threads)) for engine in engines]
            speedups = find_speedups(speeds, results.peers, threads)
            yield [
                name + " †" * speeds.is_net,
                threads,
                *(format_seconds(time) if time else "fails" for time in seconds),
                *(times(speedups[rival]) if rival in speedups else "" for rival in rivals),
                f"{speeds.flops / speeds.seconds['Tenon', threads] / peak:.0%}",
            ]
    for threads, peak in results.peaks.items():
        yield f"Threads: {threads}. FMA peak {peak / 1e9:.0f} GFLOP/s."
        for group, names in GROUPS.items():
            members = [speeds for name, speeds in results.speeds.items() if name in names]
            rows = [find_speedups(speeds, results.peers, threads) for speeds in members]
            if means := [
                f"{times(statistics.geometric_mean(row[rival] for row in rows))} against {rival}"
                for rival in rivals
                if rows and all(rival in row for row in rows)
            ]:
                yield f"Geometric mean of {len(rows)} of {group}: {', '.join(means)}."
    if results.overhead and any(speeds.is_net for speeds in results.speeds.values()):
        empty = results.overhead.seconds
        costs = [f"{engine} {format_seconds(empty[engine, n])}" for engine, n in empty if n == 1]
        yield f"† Less the engine's time for a one-element graph: {', '.join(costs)}."
    for name, speeds in results.speeds.items():
        for peer, reason in speeds.refusals.items():
            yield f"{name}: {peer} {reason}."


def scaling(results: Results) -> Lines:
    engines, most = ["Tenon", *results.peers], max(results.peaks)
    yield [f"Gain from 1 to {most} threads", *engines]
    for name, speeds in results.speeds.items():
        seconds = speeds.seconds
        yield [name] + [
            times(seconds[engine, 1] / seconds[engine, most]) if (engine, most) in seconds else ""
            for engine in engines
        ]


def compare_forms(speeds: Speeds, first: str, second: str) -> list[object]:
    a, b = speeds.seconds[first, 1], speeds.seconds[second, 1]
    return [format_seconds(a), format_seconds(b), f"{a / b:.0%}"]


def dynamic(results: Results) -> Lines:
    yield ["Model", "Fixed shapes", "Dynamic shapes", "Relative speed"]
    for name, speeds in results.speeds.items():
        if ("dynamic", 1) in speeds.seconds:
            yield [name, *compare_forms(speeds, "Tenon", "dynamic")]


def variants(results: Results) -> Lines:
    names = next(iter(results.speeds.values())).variants
    if len(names) < 2:
        yield "This CPU runs only one variant."
        return
    yield ["Model", *names, "Relative speed"]
    for name, speeds in results.speeds.items():
        yield [name, *compare_forms(speeds, *names)]


def bf16(results: Results) -> Lines:
    yield ["Model", "f32", "bf16", "Relative speed", "Worst relative error", "Same best class"]
    for name, speeds in results.speeds.items():
        accuracy = results.accuracies[name]
        yield [
            name,
            *compare_forms(speeds, "Tenon", "bf16"),
            f"{accuracy.worst_error:.2%}" if accuracy else "",
            f"{accuracy.same_class} of {SAMPLES}"
            if accuracy and accuracy.same_class is not None
            else "",
        ]


def start(results: Results) -> Lines:
    yield ["Model", "First result: Tenon", "ORT", "vs ORT", "Peak memory: Tenon", "ORT", "Share"]
    for name, footprint in results.footprints.items():
        ours, theirs = footprint.first_result["Tenon"], footprint.first_result["ORT"]
        yield [
            name,
            *map(format_seconds, (ours.seconds, theirs.seconds)),
            times(theirs.seconds / ours.seconds),
            *map(format_bytes, (ours.peak_bytes, theirs.peak_bytes)),
            f"{ours.peak_bytes / theirs.peak_bytes:.0%}",
        ]


def arena(results: Results) -> Lines:
    yield ["Model", "Arena", "Lower bound", "Excess"]
    for name, speeds in results.speeds.items():
        size, bound = speeds.arena["size"], speeds.arena["lower_bound"]
        yield [
            name,
            format_bytes(size),
            format_bytes(bound),
            f"{(size - bound) / (bound or 1):.1%}",
        ]


def compilation(results: Results) -> Lines:
    yield ["Model", "Size", "Compile time", "Compiler's peak memory"]
    for name, footprint in results.footprints.items():
        cost = footprint.compilation
        size, peak = format_bytes(footprint.model_bytes), format_bytes(cost.peak_bytes)
        yield [name, size, f"{cost.seconds:.1f} s", peak]


TABLES: dict[str, Callable[[Results], Lines]] = {
    "speed": speed,
    "threads": scaling,
    "dynamic": dynamic,
    "variants": variants,
    "bf16": bf16,
    "start": start,
    "arena": arena,
    "compile": compilation,
}


def print_table(name: str, results: Results) -> None:
    print(f"\n### {name}\n")
    for position, line in enumerate(TABLES[name](results)):
        if isinstance(line, str):
            print(f"\n{line}")
        elif position == 0:
            print_header([str(title) for title in line])
        else:
            print_row(line)
