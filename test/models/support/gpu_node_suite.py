"""The share of ONNX's node tests that passes on each GPU backend: `./dev gpu-suite`.

Starting a driver takes longer than most cases do, so each worker opens the device once, and runs
the libraries that the tool compiles. It fails if a case that compiles gives a wrong result.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import onnx
from device_model import Device, DeviceError, DeviceModel, link_runtime
from gpu_support import DEVICES, find_drivers
from node_cases import as_bytes, find_difference, find_node_cases, list_tensors, read_values
from support import TOOL

PASSED, UNSUPPORTED, REFUSED, FAILED = OUTCOMES = [
    "passed",
    "not supported on any device",
    "refused for this device",
    "failed",
]


def run_tool(*arguments: object) -> str:
    """Its complaint, or nothing."""
    process = subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True)
    return process.stderr.strip() or "it crashed" if process.returncode else ""


def compile_case(case: Path, backend: str, library: Path) -> tuple[str, list[int]]:
    """The tool's complaint, and the positions of the inputs that did not have to be constants."""
    model = case / "model.onnx"
    names = [value.name for value in onnx.load(model).graph.input]
    flags = ["--device", backend, "--name", "model", "-o", str(library)]
    for name, value in zip(names, read_values(case, "input"), strict=False):
        if value is None:
            flags.append(f"--length={name}=none")
        elif isinstance(value, list):
            flags.append(f"--length={name}={len(value)}")
            flags += [
                f"--shape={name}.{k}={'x'.join(map(str, x.shape))}" for k, x in enumerate(value)
            ]
    left = list(range(len(names)))
    while True:
        complaint = run_tool("compile", model, *flags)
        wanted = [position for position in left if f"--const {names[position]}=FILE" in complaint]
        if not wanted:
            return complaint, left
        for position in wanted:
            flags += ["--const", f"{names[position]}={case}/test_data_set_0/input_{position}.pb"]
            left.remove(position)


open_device = cache(Device)


def run_case(case: Path, backend: str, runtime: Path, folder: Path) -> tuple[str, str]:
    """The outcome and its reason."""
    library = folder / f"{case.name}_{backend}.so"
    complaint, left = compile_case(case, backend, library)
    if complaint:
        outcome = REFUSED if "use --device" in complaint else FAILED
        reason = complaint.splitlines()[-1].rpartition("model.onnx: ")[2]
    else:
        try:
            model = DeviceModel(open_device(runtime, backend), library)
            try:
                inputs = read_values(case, "input")
                found = model(*map(as_bytes, list_tensors([inputs[position] for position in left])))
            finally:
                model.close()
            expected = map(as_bytes, list_tensors(read_values(case, "output")))
            differences = map(find_difference, found, expected)
            reason = "; ".join(filter(None, differences))
        except DeviceError as error:
            reason = str(error)
        outcome = FAILED if reason else PASSED
    if outcome == FAILED and run_tool("check", case / "model.onnx", "--data", case, "--reference"):
        outcome = UNSUPPORTED
    return outcome, reason


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-suite", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--device", nargs="+", choices=DEVICES, default=DEVICES)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run each Nth case")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    data = find_node_cases()
    parser.add_argument("--data", type=Path, default=data, help="the folder of cases")
    options = parser.parse_args()
    find_drivers()
    cases = sorted(case for case in options.data.iterdir() if re.search(options.pattern, case.name))
    cases = cases[:: options.every]

    summaries, has_failures = [], False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runtime = link_runtime(folder / "libtenon.so")
        for backend in options.device:
            with ProcessPoolExecutor(options.jobs) as pool:
                runs = [pool.submit(run_case, case, backend, runtime, folder) for case in cases]
                counts: Counter[str] = Counter()
                for case, run in zip(cases, runs, strict=True):
                    outcome, reason = run.result()
                    counts[outcome] += 1
                    if outcome in (REFUSED, FAILED):
                        print(f"{backend} {case.name}: {outcome}: {reason}", flush=True)
            parts = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
            summaries.append(f"{backend}: {counts[PASSED] / max(len(cases), 1):.1%}; {parts}")
            has_failures |= counts[FAILED] > 0
    print(f"Of {len(cases)} cases:", *summaries, sep="\n")
    sys.exit(has_failures)


if __name__ == "__main__":
    main()
