"""Finds the model in a shared library, and loads it."""

import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from . import _runtime
from ._model import Model

PathLike = str | os.PathLike[str]

SUFFIX = "_module"
ELF_MAGIC = b"\x7fELF"
SHT_DYNSYM, SHT_NOBITS, STT_OBJECT = 11, 8, 1
# The fields that are read: the section table's offset, entry size and length; a section's type,
# offset, size, link and entry size; a symbol's name, kind and section. For ELF32, then ELF64.
LAYOUTS = {
    1: ("=32xI10xHH", "=4xI8xIII8xI", "=I8xBxH"),
    2: ("=40xQ10xHH", "=4xI16xQQI12xQ", "=IBxH"),
}


def read_kind(header: bytes) -> bytes:
    """The word size, byte order, file type and machine."""
    return header[4:6] + header[16:20]


def read_objects(file: mmap.mmap) -> Iterator[str]:
    """The names of the data that an ELF library exports."""
    header, section, symbol = LAYOUTS[file[4]]
    table, step, count = struct.unpack_from(header, file)
    sections = [struct.unpack_from(section, file, table + k * step) for k in range(count)]
    if any(kind != SHT_NOBITS and start + size > len(file) for kind, start, size, *_ in sections):
        raise IndexError
    for kind, start, size, link, step in sections:
        for offset in range(start, start + size, step) if kind == SHT_DYNSYM else ():
            name, info, defined_in = struct.unpack_from(symbol, file, offset)
            if info & 15 == STT_OBJECT and defined_in:
                name += sections[link][1]
                yield file[name : file.find(b"\0", name)].decode(errors="replace")


def find_models(path: Path) -> list[str]:
    """Reading these also refuses the truncated and foreign files for which the system's loader
    would crash, or say that they do not exist."""
    with path.open("rb") as file, open(_runtime.__file__, "rb") as native:
        header = file.read(20)
        if not header.startswith(ELF_MAGIC):
            raise ValueError("this is not a compiled NAME.so; give a model to tenon.compile")
        if read_kind(header) != read_kind(native.read(20)):
            raise ValueError("this is not a shared library for this machine; compile a NAME.so")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            try:
                names = list(read_objects(contents))
            except (struct.error, IndexError, OverflowError, ValueError):
                raise ValueError("this library is damaged; compile it again") from None
    return sorted(name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX))


def spell_uniquely(path: Path) -> str:
    """The system's loader takes a path that it has seen for the library that it found there, even
    if the file has since been replaced. So the file's number is spelled out in empty steps."""
    steps = "".join("/." if bit == "1" else "//." for bit in f"{path.stat().st_ino:b}")
    return f"{path.absolute().parent}{steps}/{path.name}"


def load(
    path: PathLike,
    *,
    name: str | None = None,
    weights: PathLike | None = None,
    threads: int = 0,
    variant: str | None = None,
    seed: int = 0,
) -> Model:
    """Loads a NAME.so that `tenon compile` wrote. This needs neither the compiler nor LLVM.

    Args:
        name: Which model, if the library has several.
        weights: The file of `--weights file`. The default is NAME.weights beside the library.
        threads: How many threads a call may use. 0 is one for each CPU.
        variant: A CPU variant to run instead of the best one.
        seed: Of the random numbers that the model draws.
    """
    path = Path(path)
    try:
        models = find_models(path)
        if not models:
            raise ValueError("this library has no compiled model: it exports no NAME_module")
        if name is None and len(models) == 1:
            name = models[0]
        if name not in models:
            raise ValueError(f"this library has {', '.join(models)}; choose a model with name=")
        spelled = spell_uniquely(path)
        weights_path = os.fsencode(weights or path.with_suffix(".weights"))
        try:
            library = _runtime.Library(os.fsencode(spelled), f"{name}{SUFFIX}", weights_path)
        except OSError as error:
            message = str(error).replace(spelled, str(path))
            if "undefined symbol: tenon_op_" in message:
                message += "; compile with link=, or --link, and a library that exports it"
            raise OSError(message) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    model = Model(library, threads, variant)
    model.set_seed(seed)
    return model
