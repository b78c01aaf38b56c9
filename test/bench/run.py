"""Runs a suite of benchmarks and prints a Markdown table. docs/performance.md has the method."""

import argparse
import importlib

SUITES = [
    "arm",
    "attention",
    "binding",
    "elementwise",
    "firmware",
    "gpu",
    "language",
    "networks",
    "operators",
    "perplexity",
    "pytorch",
    "quantized",
    "scale",
    "shipped",
    "tflite",
    "threads",
    "training",
    "trees",
    "web",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("suite", choices=SUITES, nargs="?", default="networks")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see ./dev bench SUITE --help")
    arguments = parser.parse_args()
    importlib.import_module(arguments.suite).main(arguments.options)
