"""A whole training step (forward, backward and AdamW) beside PyTorch, Inductor and jax.jit.

Each engine runs in a process of its own, on the same CPUs. Memory is that process's peak resident
size, Python included; "added" leaves out what it held once its libraries were imported.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from measure import format_seconds, print_header, print_row
from trainers.cases import CASES, Case

ENGINES = {
    "Tenon": "with_tenon",
    "PyTorch": "with_torch",
    "Inductor": "with_inductor",
    "JAX": "with_jax",
}
ROUNDS = 5
PAUSE_SECONDS = 0.15  # for one engine's threads to stop spinning before the next starts


class Worker:
    """The other end of trainers/worker.py."""

    def __init__(self, engine: str, case: Case, threads: int, processes: ExitStack) -> None:
        self.engine = engine
        self.results = case.folder / f"{ENGINES[engine]}.npz"
        arguments = [ENGINES[engine], case.name, str(threads), str(self.results)]
        self.process = processes.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "trainers.worker", *arguments],
                cwd=Path(__file__).parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )

    def measure(self, seconds: float) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(seconds, file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        raise SystemExit(f"{self.engine} has failed")


def check(worker: Worker, reference: Worker, case: Case) -> None:
    """Compares the first steps' losses, and the first step's gradients."""
    found, expected = dict(np.load(worker.results)), dict(np.load(reference.results))
    # How far the loss has moved shows whether the optimizers agree.
    losses = expected.pop("losses")
    if not np.abs(found["losses"] - losses).max() <= 0.05 * abs(losses[0] - losses[-1]):
        raise SystemExit(
            f"{worker.engine} has losses {found['losses']}, {reference.engine} {losses}"
        )
    # A gradient that is zero in exact arithmetic, as is that of attention's key bias, is all noise.
    floor = 1e-3 * max(np.abs(gradient).max() for gradient in expected.values())
    order, tolerance = (2, 1e-2) if case.has_many_rectifiers else (np.inf, 1e-3)
    for name, gradient in expected.items():
        error, size = (np.linalg.norm(x.ravel(), order) for x in (found[name] - gradient, gradient))
        if not error <= tolerance * max(size, floor):
            raise SystemExit(f"{worker.engine} and {reference.engine} disagree on {name}")


def compare(case: Case, threads: int, columns: list[str], seconds: float) -> list[object]:
    engines = [engine for engine in columns if engine != "JAX" or case.is_in_jax]
    with ExitStack() as processes:
        workers = {engine: Worker(engine, case, threads, processes) for engine in engines}
        replies = {engine: worker.measure(0) for engine, worker in workers.items()}
        for engine in engines[1:]:
            check(workers[engine], workers["Tenon"], case)
        samples: dict[str, list[float]] = {engine: [] for engine in engines}
        for _ in range(ROUNDS):
            for engine, worker in workers.items():
                time.sleep(PAUSE_SECONDS)
                replies[engine] = worker.measure(seconds / ROUNDS)
                samples[engine] += replies[engine]["samples"]
    times = {engine: statistics.median(samples[engine]) for engine in engines}
    return [
        *(format_seconds(times[engine]) if engine in times else "" for engine in columns),
        *(f"{times[peer] / times['Tenon']:.2f}x" if peer in times else "" for peer in columns[1:]),
        *(
            " / ".join(f"{r[key] / 2**20:.0f}" for r in replies.values())
            for key in ("peak", "added")
        ),
    ]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench training", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and row")
    peers = list(ENGINES)[1:]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    options = parser.parse_args(argv)
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(CASES)}")
    if max(options.threads) > len(os.sched_getaffinity(0)):
        parser.error("there are fewer CPUs than threads")

    from trainers import with_tenon

    engines = ["Tenon", *options.peers]
    ratios = [f"vs {peer}" for peer in options.peers]
    print_header(["Case", "Threads", *engines, *ratios, "Peak MiB", "Added MiB"])
    for case in (CASES[name] for name in options.cases):
        if not case.is_exported():
            from trainers import with_torch

            with_torch.export(case)
        with_tenon.build(case)
        for threads in options.threads:
            print_row([case.name, threads, *compare(case, threads, engines, options.seconds)])
