"""The most f32 operations a second that some threads of this machine can do."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS = 2_000_000  # some 4 ms


def measure_peak(threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source, path = Path(__file__).with_suffix(".c"), f"{folder}/peak.so"
        subprocess.run(["cc", *flags, source, "-o", path], check=True)
        work = ctypes.CDLL(path).multiply_and_add
    work.argtypes, work.restype = [ctypes.c_int64], ctypes.c_int64
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(200):
            start = time.perf_counter()
            operations = sum(pool.map(work, [ROUNDS] * threads))
            best = max(best, operations / (time.perf_counter() - start))
    return best
