"""Language models in 4 bits beside llama.cpp and ONNX Runtime GenAI, and Whisper beside whisper.cpp
and ONNX Runtime. docs/language-models.md has the method."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "models" / "support"))

PARTS = {
    "smollm2": "SmolLM2-135M-Instruct",
    "qwen2": "A billion random weights in Qwen2's shape",
    "whisper": "Whisper tiny",
}


def run_part(part: str, options: argparse.Namespace) -> None:
    """Imports come late, for the libraries to see the environment that `main` sets."""
    from decoders import models, sound, text

    if part == "smollm2":
        text.compare(models.fetch_smollm2(), options, prefill_rounds=3)
    elif part == "qwen2":
        text.compare(models.fetch_qwen2(), options, prefill_rounds=1)
    else:
        sound.compare(options)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench language", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5, help="the most turns of each engine")
    parser.add_argument("--cpu", help="as for tenon compile, and with its default")
    options = parser.parse_args(argv)
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    # Reporting on its use would cost a peer time. BLAS's threads would be more than --threads.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    for part in options.parts or PARTS:
        print(f"\n### {PARTS[part]}\n", flush=True)
        # llama.cpp and whisper.cpp each bring a libggml, and a process can load only one of them.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(run_part, part, options).result()
