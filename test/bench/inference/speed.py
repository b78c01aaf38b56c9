"""Times a network on every engine, and in every form that a table compares, in the same rounds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import contenders
from contenders import CompiledModel, Contender, Problem
from measure import median_seconds

from inference.cases import Case
from inference.peers import PEERS, Refusal

# An engine, or a form of Tenon, and its threads.
Key = tuple[str, int]

# Enough to tell a broken result from a rounded one. accuracy.py measures the rounding.
BF16_TOLERANCE = 0.25


@dataclass
class Speeds:
    flops: int
    arena: dict[str, int]
    seconds: dict[Key, float] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)  # the best two that this CPU runs
    is_net: bool = False  # whether the cost of a call from Python has been taken off

    def subtract(self, overhead: "Speeds") -> None:
        for (engine, threads), seconds in self.seconds.items():
            empty = overhead.seconds.get((engine, threads), overhead.seconds["Tenon", threads])
            # The work of a tiny model may drown in the noise of that cost.
            self.seconds[engine, threads] = max(seconds - empty, seconds / 100)
        self.is_net = True


def open_peers(
    problem: Problem, peers: Sequence[str], speeds: Speeds
) -> Iterator[tuple[str, Contender]]:
    for name in peers:
        try:
            contender = PEERS[name](problem)
            if not contenders.is_right(contender, problem):
                raise Refusal("gives a wrong result")
            yield name, contender
        except Refusal as refusal:
            speeds.refusals[name] = str(refusal)


def open_forms(
    case: Case, tables: Collection[str], speeds: Speeds
) -> Iterator[tuple[str, Contender]]:
    """The other ways to compile the case, on one thread."""
    problem = case.problem
    if "dynamic" in tables and case.dynamic_path:
        model = CompiledModel(replace(problem, path=case.dynamic_path, dims={}))
        yield "dynamic", model.bind(model.open(1), problem)
    if "bf16" in tables:
        yield "bf16", case.bf16.bind(case.bf16.open(1), problem)
    if "variants" in tables:
        model = CompiledModel(problem, cpu="portable")
        speeds.variants = [name for name in model.description["variants"] if model.open(1, name)][
            :2
        ]
        for name in speeds.variants:
            yield name, model.bind(model.open(1, name), problem)


def measure_speeds(
    case: Case,
    peers: Sequence[str],
    threads: Sequence[int],
    tables: Collection[str],
    seconds: float,
) -> Speeds:
    model = case.f32
    speeds = Speeds(model.count_flops(case.problem), model.description["arena"])
    entrants = {("Tenon", count): model.bind(model.open(count), case.problem) for count in threads}
    entrants |= {(name, 1): contender for name, contender in open_forms(case, tables, speeds)}
    for (name, _), contender in entrants.items():
        tolerance = BF16_TOLERANCE if name == "bf16" else 1e-3
        contenders.check(f"Tenon ({name})", contender, case.problem, tolerance)
    for count in threads:
        for name, contender in open_peers(replace(case.problem, threads=count), peers, speeds):
            entrants[name, count] = contender
    if seconds:
        calls = {key: contender.call for key, contender in entrants.items()}
        speeds.seconds = median_seconds(calls, seconds)
    return speeds
