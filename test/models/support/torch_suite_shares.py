"""Counts the entries of PyTorch's OpInfo database that Tenon passes, outputs and gradients."""

import argparse
import collections
import filecmp
import fnmatch
import functools
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import op_info
import torch
from support import BUILD

OUTCOMES = ("passed", "refused", "wrong", "unexportable", "not for CPUs")
COMPARISONS = ("", " with values compared", " with gradients compared")

# The entries that Tenon refuses, in either form or in the one that is named.
KNOWN_FAILURES = {
    "the eigenvalues of a general matrix are not supported": "linalg.eig linalg.eigvals",
    "this factorization is not supported": "geqrf linalg.ldl_factor linalg.ldl_factor_ex "
    "linalg.ldl_solve linalg.matrix_sqrth linalg.polar",
    "the operator has no row": "_chunk_cat:exported _segment_reduce.lengths "
    "_segment_reduce.offsets hash_tensor histogram histogramdd "
    "nn.functional.interpolate.inter-area special.airy_ai",
    "it is a custom operator, outside ATen": "nn.functional.linear_cross_entropy.chunked "
    "nn.functional.linear_cross_entropy.chunked_none",
    "it reads memory that is not part of the input": "as_strided.partial_views",
    "the export asserts a bound that ignores broadcasting, and a sample breaks it": "masked_select",
}


def is_known_failure(name: str, form: str) -> bool:
    return bool({name, f"{name}:{form}"} & set(" ".join(KNOWN_FAILURES.values()).split()))


def run_entry(
    options: argparse.Namespace, name: str
) -> tuple[str, list[tuple[str, str, list[int]]]]:
    entry = op_info.list_entries()[name]
    dtype = getattr(torch, options.type) if options.type else op_info.choose_type(entry)
    if dtype not in entry.supported_dtypes("cpu"):
        return name, [("not for CPUs", "", [])] * 2
    folder = options.cache / torch.__version__ / f"{name}-{dtype}-{options.samples}"
    if not (folder / "complete").exists():
        op_info.prepare(op_info.list_calls(entry, dtype, options.samples), folder)
        (folder / "complete").touch()
    first = op_info.check(folder, "exported")
    records = [folder / f"{form}.pickle" for form in op_info.FORMS]
    is_same = all(map(Path.exists, records)) and filecmp.cmp(records[0], records[1], shallow=False)
    results = [first, first if is_same else op_info.check(folder, "decomposed")]
    return name, [
        (outcome, reason, op_info.count_samples(folder, form) if outcome == "passed" else [])
        for form, (outcome, reason) in zip(op_info.FORMS, results, strict=True)
    ]


def print_table(counts: collections.Counter[Any], total: int) -> None:
    def print_row(key: object, title: str, has_share: bool = False) -> None:
        numbers = [counts[form, key] for form in op_info.FORMS]
        cells = [f"{n:,} ({n / total:.1%})" if has_share else f"{n:,}" for n in numbers]
        print(f"| {title} | {' | '.join(cells)} |")

    print(f"\n| Of {total} entries | As exported | Decomposed |\n|---|---:|---:|")
    for outcome in OUTCOMES:
        print_row(outcome, outcome[0].upper() + outcome[1:], has_share=True)
    for unit in "Entries", "Samples":
        for kind in COMPARISONS[unit == "Entries" :]:
            print_row((unit, kind), f"{unit} that passed{kind}")


def main() -> bool:
    parser = argparse.ArgumentParser(prog="./dev torch-suite", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of entries, with *")
    parser.add_argument("--samples", type=int, default=10, help="the most to take of an entry")
    parser.add_argument("--type", help="such as int32 or float16 (default: float32 if it may be)")
    parser.add_argument("--jobs", type=int, help="default: one for each CPU")
    parser.add_argument("--cache", type=Path, default=BUILD / "torch-suite", help="of the exports")
    options = parser.parse_args()
    torch.set_num_threads(1)
    names = [
        name
        for name in op_info.list_entries()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns)
    ]
    if not names:
        parser.error("no entry has such a name")
    counts: collections.Counter[Any] = collections.Counter()
    surprises = []
    # Other types and samples are refused for reasons of their own.
    is_listed = options.type is None and options.samples == parser.get_default("samples")
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for name, results in pool.imap_unordered(functools.partial(run_entry, options), names):
            for form, (outcome, reason, samples) in zip(op_info.FORMS, results, strict=True):
                counts[form, outcome] += 1
                for kind, count in zip(COMPARISONS, samples, strict=False):
                    counts[form, ("Entries", kind)] += count > 0
                    counts[form, ("Samples", kind)] += count
                line = f"{outcome}: {name}, {form}"
                if outcome != "passed":
                    print(line, *reason.split("\n")[:3], sep="\t", flush=True)
                is_unlisted = is_listed and is_known_failure(name, form) != (outcome == "refused")
                if outcome == "wrong" or is_unlisted:
                    surprises.append(line)
    print_table(counts, len(names))
    for line in surprises:
        print(f"Unexpectedly {line}")
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
