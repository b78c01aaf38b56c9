"""One engine's process: `python -m trainers.worker ENGINE CASE THREADS RESULTS.npz`.

It saves its first losses and gradients. Then, for each number of seconds that it reads, it trains
that long and prints its times and memory as a line of JSON.
"""

import importlib
import json
import math
import os
import re
import sys
import time
from pathlib import Path


def resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def main(engine_name: str, case_name: str, threads: str, results: str) -> None:
    # This goes before any library sizes its thread pool. It is the only such setting that XLA has.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(threads) :])
    import numpy as np
    from measure import SAMPLE_SECONDS, time_calls

    from trainers.cases import CASES, Trainer

    engine = importlib.import_module(f"trainers.{engine_name}")
    imported = resident_bytes("VmRSS")
    trainer: Trainer = engine.Trainer(CASES[case_name], int(threads))
    losses = [trainer.step()]
    gradients = trainer.gradients()
    losses += [trainer.step() for _ in range(9)]
    np.savez(results, allow_pickle=False, losses=losses, **gradients)
    del gradients

    for line in sys.stdin:
        trainer.step()
        count = math.ceil(SAMPLE_SECONDS / time_calls(trainer.step, 1))
        deadline = time.perf_counter() + float(line)
        samples = [time_calls(trainer.step, count)]
        while time.perf_counter() < deadline:
            samples.append(time_calls(trainer.step, count))
        peak = resident_bytes("VmHWM")
        print(json.dumps({"samples": samples, "peak": peak, "added": peak - imported}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
