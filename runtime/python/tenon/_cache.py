"""Keeps the libraries of exported programs on disk, under a hash of all that decides them."""

import hashlib
import json
import os
import platform
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._compiler import compile, find_tool
from ._loader import load
from ._model import Model
from ._sources import save_program


def get_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TENON_CACHE_DIR") or Path(caches, "tenon", "programs"))


def describe_machine() -> object:
    """The compiler and the CPU. A folder may be shared between machines."""
    tool = os.stat(find_tool())
    features = re.search(r"^(flags|Features|isa)\b.*", Path("/proc/cpuinfo").read_text(), re.M)
    return tool.st_size, tool.st_mtime_ns, platform.machine(), features and features[0]


def drop_incidentals(entries: dict[str, Any]) -> dict[str, Any]:
    """Stack traces and the extents that were traced change no code."""
    return {key: value for key, value in entries.items() if key not in ("metadata", "hint")}


def hash_archive(path: Path, settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if name.endswith("serialization_id") or "/sample_inputs/" in name:
                continue
            contents = archive.read(name)
            if name.endswith(".json"):
                contents = json.dumps(json.loads(contents, object_hook=drop_incidentals)).encode()
            digest.update(name.encode() + hashlib.sha256(contents).digest())
    return digest.hexdigest()


def compile_cached(program: Any, grad: Sequence[str], flags: Sequence[str], threads: int) -> Model:
    folder = get_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        archive = save_program(program, Path(temporary, "model.pt2"))
        library = folder / f"{hash_archive(archive, (describe_machine(), grad, flags))}.so"
        try:
            return load(library, threads=threads)
        except (OSError, ValueError):  # It is not there, or is damaged.
            built = archive.with_suffix(".so")
        flags = ["--cpu=native", *flags]
        model = compile(archive, grad=grad, flags=flags, library=built, threads=threads)
        built.replace(library)
        return model
