"""Where the tests find their GPU drivers.

`python test/models/support/gpu_support.py COMMAND...` runs a command that then finds them too.
"""

import importlib.util
import os
import sys
from pathlib import Path

DEVICES = ["opencl", "webgpu"]


def wgpu_resources() -> Path:
    """The folder with wgpu-native and its headers. Importing the package would load the library."""
    spec = importlib.util.find_spec("wgpu")
    if spec is None or spec.origin is None:
        raise SystemExit("the Python package wgpu is missing; ./dev test installs it")
    return Path(spec.origin).parent / "resources"


def wgpu_library() -> Path:
    return next(wgpu_resources().glob("libwgpu_native*"))


def find_drivers() -> None:
    if "TENON_WEBGPU_LIBRARY" not in os.environ:
        os.environ["TENON_WEBGPU_LIBRARY"] = str(wgpu_library())
    # Mesa would look for a display, to prefer the GPU that it is on, and complain of finding none.
    os.environ.setdefault("NODEVICE_SELECT", "1")


if __name__ == "__main__":
    find_drivers()
    os.execvp(sys.argv[1], sys.argv[1:])
