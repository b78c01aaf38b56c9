"""Runs clang-tidy on the given files, except those that have passed with the same inputs.

The inputs of a file are its compile command, everything that it includes, and the checks.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "clang-tidy"


def ask(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout


@functools.cache
def hash_file(path: str) -> str:
    return hashlib.sha256((BUILD / path).read_bytes()).hexdigest()


def find_stamp(entry: dict[str, str], version: str) -> Path | None:
    """The same in every checkout. What a file includes is known only once it has been built."""
    words = shlex.split(entry["command"])
    output = words[words.index("-o") + 1]
    included = [line.strip() for line in ask("ninja", "-t", "deps", output).splitlines()[1:]]
    if not any(included):
        return None
    checks = [str(folder / ".clang-tidy") for folder in Path(entry["file"]).parents]
    # A precompiled header differs from build to build. What it was made from is listed too.
    inputs = [path for path in included if path and not path.endswith(".pch")]
    inputs += [entry["file"], *filter(os.path.exists, checks)]
    text = " ".join([version, entry["command"], *map(hash_file, inputs)])
    return PASSED / hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(entry: dict[str, str], version: str) -> bool:
    stamp = find_stamp(entry, version)
    if stamp and stamp.exists():
        return True
    command = [TIDY, "-p", str(BUILD), "--quiet", entry["file"]]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        print(process.stdout + process.stderr, flush=True)
    elif stamp:
        stamp.touch()
    return process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    # A file that several targets compile is checked as each, once.
    entries = {}
    for entry in reversed(json.loads((BUILD / "compile_commands.json").read_text())):
        entries[Path(entry["file"])] = entry
    wanted = [entries[path] for file in arguments.files if (path := file.resolve()) in entries]
    PASSED.mkdir(parents=True, exist_ok=True)
    version = ask(TIDY, "--version").partition("Host CPU")[0]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(functools.partial(check, version=version), wanted))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
