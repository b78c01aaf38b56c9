"""Runs the libFuzzer targets that the preset `fuzz` has built, and lists what they find.

Each target has a folder in build-fuzz/fuzz with its corpus, which later runs go on from.
"""

import argparse
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = SOURCE / "build-fuzz"
WORK = BUILD / "fuzz"

# Sanitizers make the work that Limits.h allows ten times slower, and double its memory.
BOUNDS = ["-timeout=100", "-report_slow_units=100", "-rss_limit_mb=3072", "-malloc_limit_mb=1024"]
# A context keeps what it is given, which would set off a slow search for leaks after each model.
MODEL = ["-detect_leaks=0", "-entropic_scale_per_exec_time=1"]
TARGETS = {
    "onnx": ["-max_len=4096", *MODEL],
    "tflite": ["-max_len=8192", *MODEL],
    "torch": ["-max_len=16384", *MODEL],
    "graph": ["-max_len=8192", *MODEL],
    "operators": ["-max_len=2048", *MODEL],
    "tensor": ["-max_len=1024"],
    "weights": ["-max_len=1024"],
    "safetensors": ["-max_len=1024"],
    "checkpoint": ["-max_len=2048"],
}


def command(target: str, *arguments: object) -> list[str]:
    findings = WORK / target / "findings"
    flags = [*BOUNDS, *TARGETS[target], f"-artifact_prefix={findings}/"]
    return [str(word) for word in [BUILD / "bin" / f"fuzz-{target}", *flags, *arguments]]


def prepare(target: str) -> None:
    """Starts a corpus with those seeds that each add to its coverage."""
    sys.path.append(str(SOURCE / "test" / "models" / "support"))
    import seeds

    folder = WORK / target
    for name in ["seeds", "corpus", "findings"]:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for seed in seeds.SEEDS[target]():
        (folder / "seeds" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    if target == "onnx":
        (WORK / "vocabulary.onnx").write_bytes(seeds.onnx_vocabulary())
    merge = command(target, "-merge=1", folder / "corpus", folder / "seeds")
    subprocess.run(merge, capture_output=True, check=True)


def run(target: str, seconds: float) -> tuple[str, float]:
    """Fuzzes until a finding, or for `seconds` of CPU time. Gives the log and the time taken."""
    words = command(target, WORK / target / "corpus", "-reload=0", "-print_final_stats=1")
    path, used = WORK / target / "log", 0.0
    with path.open("w") as log, subprocess.Popen(words, cwd=WORK, stderr=log) as process:
        # libFuzzer's own limit is on the clock, which says little on a busy machine.
        while process.poll() is None:
            fields = Path(f"/proc/{process.pid}/stat").read_text().split()
            used = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            if used >= seconds:
                process.send_signal(signal.SIGUSR1)
            time.sleep(0.5)
    return path.read_text(errors="replace"), used


def describe(log: str) -> str:
    """A finding's cause, and the innermost places in Tenon's own code."""
    cause = re.search(r"(?:Assertion|runtime error:|Broken promise:|ERROR:) (.*)", log)
    places = re.findall(r"^ +#\d+ .*/((?:compiler|runtime)/\S+\.cpp:\d+)", log, re.MULTILINE)
    return "\n    ".join([cause[1][:150] if cause else log[-300:], *dict.fromkeys(places[:5])])


def fuzz(target: str, seconds: float) -> int:
    """Starts the target again after each finding, until its time is up. Counts the findings."""
    total, runs, edges, findings = 0.0, 0, 0, 0
    while total < seconds:
        log, used = run(target, seconds - total)
        total += used
        runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        edges = max([edges, *map(int, re.findall(r" cov: (\d+)", log))])
        if "exiting as requested" in log:
            break
        saved = re.search(r"Test unit written to (\S+)", log)
        if not saved:
            sys.exit(f"{target} ended by itself:\n{log[-2000:]}")
        findings += 1
        path = Path(saved[1])
        path.with_suffix(".log").write_text(log)
        print(f"{path}: {describe(log)}", flush=True)
        # An input of the corpus that fails would end every run.
        (WORK / target / "corpus" / path.name.rpartition("-")[2]).unlink(missing_ok=True)
    print(f"{target}: {total:.0f} CPU seconds, {runs} runs, {edges} edges, {findings} findings")
    return findings


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each target")
    arguments = parser.parse_args()
    targets = arguments.targets or list(TARGETS)
    if unknown := [target for target in targets if target not in TARGETS]:
        parser.error(f"there is no target {unknown[0]}; choose from {', '.join(TARGETS)}")
    for target in targets:
        if not (WORK / target).exists():
            prepare(target)
    for schema in (SOURCE / "schemas").glob("*.fbs"):
        shutil.copy(schema, WORK)
    return int(sum(fuzz(target, arguments.minutes * 60) for target in targets) > 0)


if __name__ == "__main__":
    sys.exit(main())
