"""A language model's tokens a second, and what it costs to compile and to start."""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from contenders import aligned_like
from inference.footprint import measure_process
from measure import Call, format_bytes, format_seconds, median_of_turns, print_header, print_row

from .engines import HERE, Decoder, Engine, build_engines
from .models import CONTEXT, Model

REFERENCE = "GenAI"
SHORT_PROMPT, LONG_PROMPT, STEPS = 16, 512, 16
# Every engine rounds activations to 8 bits, each in its own way. Unrelated scores differ by 1.4.
TOLERANCE = 0.25


@dataclass(frozen=True)
class Task:
    start: int
    end: int
    step: int


TASKS = {
    "Prefill of 512": Task(0, LONG_PROMPT, LONG_PROMPT),
    "Decoding": Task(SHORT_PROMPT, SHORT_PROMPT + STEPS, 1),
    "Decoding after 2,048": Task(2048, 2048 + STEPS, 1),
}


def check(logits: Mapping[str, np.ndarray], what: str) -> float:
    """Gives the largest root-mean-square difference from the reference, over its scores' spread."""
    expected = logits[REFERENCE]
    errors = {name: (found - expected).std() / expected.std() for name, found in logits.items()}
    for name, error in errors.items():
        if not error <= TOLERANCE:
            raise SystemExit(f"{what}: {name}'s scores differ from {REFERENCE}'s by {error:.2f}")
    return float(max(errors.values()))


class Memory:
    """A buffer to read as a decoder reads its weights: once for each token."""

    def __init__(self, size: int, folder: Path):
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        path = folder / "bandwidth.so"
        subprocess.run(["cc", *flags, HERE / "bandwidth.c", "-o", path], check=True)
        self.read_memory = ctypes.CDLL(str(path)).read_memory
        self.read_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
        self.lines = aligned_like(np.empty((size // 64, 64), np.uint8))
        self.lines.fill(1)

    def read(self, threads: int, streams: int) -> None:
        def read_part(part: np.ndarray) -> None:
            for _ in range(STEPS):
                self.read_memory(part.ctypes.data, part.nbytes, streams)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read_part, np.array_split(self.lines, threads)))


def count_rotary_bytes(model: Model) -> int:
    """Of the tables that are among the weights, but of which a token reads one row."""
    tensors = onnx.load(model.onnx, load_external_data=False).graph.initializer
    tables = [tensor for tensor in tensors if tensor.name in ("cos_cache", "sin_cache")]
    return sum(4 * int(np.prod(table.dims)) for table in tables)


class Comparison:
    def __init__(self, model: Model, folder: Path, cpu: str | None):
        self.vocabulary = model.shape.vocabulary
        self.engines = build_engines(model, folder, cpu)
        self.peers = [name for name, engine in self.engines.items() if not engine.compilation]
        # The first tokens are special, and one of them would end GenAI's sequence.
        self.tokens = np.random.default_rng(0).integers(100, self.vocabulary, CONTEXT, np.int32)
        size = self.engines["Tenon f32"].weight_bytes - count_rotary_bytes(model)
        self.memory = Memory(size, folder)
        os.sync()  # Writing the new files back would disturb the timing.

    def find_rival(self, peer: str) -> str:
        return f"Tenon {self.engines[peer].cache}"

    def time_task(
        self, title: str, decoders: Mapping[str, Decoder], threads: int, rounds: int
    ) -> None:
        task = TASKS[title]
        calls: dict[str, Call] = {}
        logits = {}
        for name, decoder in decoders.items():
            if decoder.length < task.start:
                decoder.read(self.tokens, decoder.length, task.start, LONG_PROMPT)
            calls[name] = read = partial(decoder.read, self.tokens, task.start, task.end, task.step)
            logits[name] = read()
        error = check(logits, title)
        streams = [1, 2, 4, 8] if title == "Decoding" else []
        readers = {f"{n} streams": partial(self.memory.read, threads, n) for n in streams}
        seconds = median_of_turns(calls | readers, rounds)

        peer = min(self.peers, key=seconds.__getitem__)
        own = seconds[self.find_rival(peer)]
        share = ""
        if readers:
            fastest = min(seconds[name] for name in readers)
            bandwidth = STEPS * self.memory.lines.nbytes / fastest
            share = f"{fastest / own:.0%} of {bandwidth / 1e9:.1f} GB/s"
        rates = (f"{(task.end - task.start) / seconds[name]:.1f}" for name in decoders)
        print_row(
            [title, threads, *rates, f"{seconds[peer] / own:.2f}x {peer}", share, f"{error:.3f}"]
        )

    def print_speeds(self, options: argparse.Namespace, prefill_rounds: int) -> None:
        titles = ["vs fastest peer", "Memory bandwidth", "Scores differ by"]
        print_header(["Tokens a second", "Threads", *self.engines, *titles])
        for threads in options.threads:
            decoders = {
                name: Decoder(engine, threads, self.vocabulary)
                for name, engine in self.engines.items()
            }
            for title, task in TASKS.items():
                rounds = options.rounds if task.step == 1 else min(options.rounds, prefill_rounds)
                self.time_task(title, decoders, threads, rounds)
            for decoder in decoders.values():
                decoder.close()

    def start(self, engine: Engine, threads: int) -> tuple[float, np.ndarray]:
        """The time until a new process gives its first scores, and those."""
        command = engine.command(threads, self.tokens[:SHORT_PROMPT])
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            result = process.stdout.read(4 * self.vocabulary)
            seconds = time.perf_counter() - start
        if process.returncode:
            raise SystemExit(f"{command[0]} fails with status {process.returncode}")
        return seconds, np.frombuffer(result, np.float32)

    def print_footprints(self, threads: int, rounds: int) -> None:
        """Files are in the page cache, as they are for a program that starts often."""
        engines = self.engines
        check({name: self.start(engine, threads)[1] for name, engine in engines.items()}, "Start")
        turns = [
            {name: self.start(engine, threads)[0] for name, engine in engines.items()}
            for _ in range(rounds)
        ]
        starts = {name: statistics.median(turn[name] for turn in turns) for name in engines}
        prompt = self.tokens[:LONG_PROMPT]
        peaks = {
            name: measure_process(engine.command(threads, prompt), engine.folder).peak_bytes
            for name, engine in engines.items()
        }
        sizes = {name: engine.weight_bytes for name, engine in engines.items()}

        def compare(costs: Mapping[str, float]) -> list[str]:
            llama = min(costs[name] for name in self.peers if name != "GenAI")
            return [
                f"{costs['GenAI'] / costs['Tenon f32']:.2f}x",
                f"{llama / costs['Tenon f16']:.2f}x",
            ]

        print_header([f"Threads: {threads}", *engines, "vs GenAI", "vs llama.cpp"])
        print_row(["Weights", *map(format_bytes, sizes.values()), *compare(sizes)])
        print_row(["Start to first token", *map(format_seconds, starts.values()), *compare(starts)])
        print_row(["Peak memory", *map(format_bytes, peaks.values()), *compare(peaks)])
        costs = (engine.compilation for engine in engines.values())
        print_row(
            ["Compiling", *(f"{cost.seconds:.1f} s" if cost else "" for cost in costs), "", ""]
        )


def compare(model: Model, options: argparse.Namespace, prefill_rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(model, Path(folder), options.cpu)
        comparison.print_speeds(options, prefill_rounds)
        print()
        comparison.print_footprints(max(options.threads), min(options.rounds, 3))
