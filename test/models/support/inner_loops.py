"""The innermost loops of Arm assembly, and the cycles that llvm-mca estimates for them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from support import execute

MCA = "llvm-mca-22"

LABEL = re.compile(r"([.\w$]+):")
BRANCH = re.compile(r"(?:b|b\.?[a-z]{2}(?:\.w)?|[ct]bn?z|le|letp)\s.*?(\.L\w+)$")


@dataclass(frozen=True)
class Loop:
    function: str
    instructions: tuple[str, ...]
    # Those that the register allocator added, to save or to reload a value.
    spills: tuple[str, ...]

    def count(self, pattern: str) -> int:
        """The instructions that start with this regular expression."""
        return sum(bool(re.match(pattern, line)) for line in self.instructions)


def find_loops(assembly: str) -> Iterator[Loop]:
    """Each run of instructions from a label to a branch back to it, with no label in between."""
    function, label = "", ""
    instructions: list[str] = []
    spills: list[str] = []
    for line in assembly.splitlines():
        code, *comment = (part.strip() for part in re.split(r"//|@ ", line, maxsplit=1))
        if match := LABEL.fullmatch(code):
            label, instructions, spills = match[1], [], []
            function = function if label.startswith(".L") else label
        elif code and code[0] not in ".@":
            instructions.append(" ".join(code.split()))
            if comment and re.search("Spill|Reload", comment[0]):
                spills.append(instructions[-1])
            if (branch := BRANCH.match(code)) and branch[1] == label:
                yield Loop(function, tuple(instructions), tuple(spills))


def estimate_cycles(instructions: Sequence[str], triple: str, cpu: str) -> float:
    """For one turn of a loop that runs for long, with all its data in the first-level cache."""
    turns = 100
    flags = [f"-mtriple={triple}", f"-mcpu={cpu}", f"-iterations={turns}", "-all-views=false"]
    # LLVM lowers the 4 of Arm's guide to 3, with which it schedules better.
    flags += ["-dispatch=4"] * (cpu == "neoverse-n1")
    # It has no timing for the branch of a low-overhead loop, which takes none.
    lines = [line for line in instructions if not re.match(r"le(tp)? ", line)]
    report = execute(MCA, *flags, "-summary-view", input="\n".join(lines)).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / turns
