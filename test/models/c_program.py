"""A model compiled to an object, and linked into the plain C program call_model.c."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from support import INCLUDE, RUNTIME, STRICT, Process, execute, tenon


class CProgram:
    def __init__(
        self,
        model: Path,
        folder: Path,
        *flags: object,
        compiler: str = "cc",
        libraries: Sequence[object] = (RUNTIME,),
    ):
        self.folder = folder
        tenon("compile", model, "-o", folder / "model.o", *flags)
        self.interface = json.loads(tenon("inspect", model, "--json", *flags).stdout)
        count = len(self.interface["inputs"]) + len(self.interface["outputs"])
        arguments = [f"dims[{position}]" for position in range(len(self.interface["dims"]))]
        arguments += [f"buffers[{position}]" for position in range(count)]
        options = ["-std=c99", f"-I{INCLUDE}", f"-I{folder}", f"-DARGUMENTS={','.join(arguments)}"]
        files = [Path(__file__).with_name("call_model.c"), folder / "model.o", *libraries]
        execute(compiler, *STRICT, *options, *files, "-pthread", "-o", folder / "program")

    def start(
        self, inputs: Mapping[str, np.ndarray], emulator: Sequence[str] = (), status: int = 0
    ) -> Process:
        dims: dict[str | int, int] = {}
        files = []
        for position, port in enumerate(self.interface["inputs"]):
            array = inputs[port["name"]]
            dims.update(zip(port["shape"], array.shape, strict=True))
            files.append(self.folder / f"input_{position}.bin")
            array.tofile(files[-1])
        files += [self.folder / f"output_{k}.bin" for k in range(len(self.interface["outputs"]))]
        values = [dims[name] for name in self.interface["dims"]]
        return execute(*emulator, self.folder / "program", *values, *files, status=status)

    def outputs_like(self, expected: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the last start wrote, which must fill these types and shapes."""
        assert len(expected) == len(self.interface["outputs"])
        return [
            np.fromfile(self.folder / f"output_{position}.bin", like.dtype).reshape(like.shape)
            for position, like in enumerate(expected)
        ]
