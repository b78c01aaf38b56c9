"""Runs a sanitized program, also where the kernel or a container gets in the sanitizer's way.

Usage: launch.py PROGRAM [ARGUMENT...]. The program must do nothing, and succeed, given --help.
"""

import os
import re
import subprocess
import sys

# Where addresses have 32 random bits, only one start in three suits ThreadSanitizer. It then starts
# again without randomization, which Docker forbids.
BAD_LAYOUT = re.compile(
    "unexpected memory mapping|incompatible memory layout|memory layout is incompatible"
    "|ADDR_NO_RANDOMIZE|Shadow memory range interleaves"
)
STARTS = 100
NO_TRACING = re.compile("LeakSanitizer has encountered a fatal error|ptrace appears to be blocked")

OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:detect_stack_use_after_return=1:detect_leaks=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "allocator_may_return_null=1:halt_on_error=1",
}


def start(command: list[str], timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """Tries again only if the sanitizer gave up before the program began."""
    for _ in range(STARTS):
        process = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=timeout
        )
        if not process.returncode or process.stdout or not BAD_LAYOUT.search(process.stderr):
            break
    return process


def can_find_leaks(program: str) -> bool:
    """LeakSanitizer stops threads with ptrace. Without that it fails at exit, or hangs."""
    try:
        return not NO_TRACING.search(start([program, "--help"], timeout=120).stderr)
    except subprocess.TimeoutExpired:
        return False


def main(command: list[str]) -> int:
    os.environ.update(OPTIONS)
    if not can_find_leaks(command[0]):
        print("LeakSanitizer cannot run here, so only the tests' own allocators look for leaks")
        os.environ["ASAN_OPTIONS"] += ":detect_leaks=0"
    process = start(command)
    print(process.stdout, process.stderr, sep="", end="")
    return int(process.returncode != 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
