"""Whole networks at batch 1, beside other engines. Progress goes to standard error."""

import argparse
import sys
import tempfile
from pathlib import Path

from inference.accuracy import measure_accuracy
from inference.cases import EXPORTED, load_case, load_empty_case
from inference.footprint import measure_footprint
from inference.peak import measure_peak
from inference.peers import PEERS
from inference.speed import measure_speeds
from inference.tables import TABLES, Results, print_table

# Below this, what it costs to call an engine from Python is taken off its time.
SMALL_SECONDS = 1e-3

TIMED_TABLES = {"speed", "threads", "dynamic", "variants", "bf16"}


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench networks", description=__doc__)
    parser.add_argument(
        "models", nargs="*", help=f"{', '.join(EXPORTED)}, or an ONNX file with f32 inputs"
    )
    parser.add_argument("--also", nargs="+", default=[], metavar="FILE", help="further ONNX files")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--threads", type=int, default=2, help="to time beside one thread")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and row")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the speeds: .svg or .png")
    options = parser.parse_args(argv)

    options.models = (options.models or list(EXPORTED)) + options.also
    for name in options.models:
        if name not in EXPORTED and not Path(name).is_file():
            parser.error(f"{name} is neither a file nor one of {', '.join(EXPORTED)}")
    if options.chart and ("ORT" not in options.peers or "speed" not in options.tables):
        parser.error("the chart shows the table speed, relative to the peer ORT")
    return options


def main(argv: list[str]) -> None:
    options = parse_options(argv)
    tables = set(options.tables)
    has_peers = bool(tables & {"speed", "threads"})
    peers = options.peers if has_peers else []
    threads = sorted({1, options.threads if has_peers else 1})
    seconds = options.seconds if tables & TIMED_TABLES else 0

    results = Results(peers, {count: measure_peak(count) for count in threads})
    for name in options.models:
        print(f"measuring {name}", file=sys.stderr)
        case = load_case(name)
        if tables & {"start", "compile"}:
            results.footprints[case.name] = measure_footprint(case.problem, "start" in tables)
        if "bf16" in tables:
            results.accuracies[case.name] = measure_accuracy(case)
        if seconds or "arena" in tables:
            speeds = results.speeds[case.name] = measure_speeds(
                case, peers, threads, tables, seconds
            )
            if seconds and speeds.seconds["Tenon", 1] < SMALL_SECONDS:
                with tempfile.TemporaryDirectory() as folder:
                    results.overhead = results.overhead or measure_speeds(
                        load_empty_case(Path(folder)), peers, threads, [], seconds / 2
                    )
                speeds.subtract(results.overhead)
    # A busy neighbour can only lower the peak, so the better of two readings is the truer.
    results.peaks = {n: max(peak, measure_peak(n)) for n, peak in results.peaks.items()}

    for name in options.tables:
        print_table(name, results)
    if options.chart:
        from inference.chart import draw_chart

        draw_chart(results, options.chart)
