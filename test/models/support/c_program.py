"""A model compiled to an object, and linked into the plain C program call_model.c."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from support import INCLUDE, RUNTIME, STRICT, Process, execute, inspect, tenon


class CompiledModel:
    """model.o and model.h in `folder`. `options` let a C compiler build a program that calls it.

    `target` has flags that leave the interface alone, and would only make it slower to find.
    """

    def __init__(self, model: Path, folder: Path, *flags: object, target: Sequence[object] = ()):
        self.folder = folder
        tenon("compile", model, "-o", folder / "model.o", *target, *flags)
        # A budget that the target meets may be too small for this machine.
        others = [flag for flag in flags if not str(flag).startswith("--memory-budget=")]
        self.interface = inspect(model, *others)
        count = len(self.interface["inputs"]) + len(self.interface["outputs"])
        arguments = [f"dims[{position}]" for position in range(len(self.interface["dims"]))]
        arguments += [f"buffers[{position}]" for position in range(count)]
        self.options = [
            "-std=c99",
            f"-I{INCLUDE}",
            f"-I{folder}",
            f"-DARGUMENTS={','.join(arguments)}",
        ]

    def find_dims(self, inputs: Mapping[str, np.ndarray]) -> list[int]:
        dims: dict[str | int, int] = {}
        for port in self.interface["inputs"]:
            dims.update(zip(port["shape"], inputs[port["name"]].shape, strict=True))
        return [dims[name] for name in self.interface["dims"]]


class CProgram(CompiledModel):
    def __init__(
        self,
        model: Path,
        folder: Path,
        *flags: object,
        compiler: str = "cc",
        libraries: Sequence[object] = (RUNTIME,),
    ):
        super().__init__(model, folder, *flags)
        files = [Path(__file__).with_name("call_model.c"), folder / "model.o", *libraries]
        execute(compiler, *STRICT, *self.options, *files, "-pthread", "-o", folder / "program")

    def start(
        self, inputs: Mapping[str, np.ndarray], emulator: Sequence[object] = (), status: int = 0
    ) -> Process:
        files = []
        for position, port in enumerate(self.interface["inputs"]):
            files.append(self.folder / f"input_{position}.bin")
            inputs[port["name"]].tofile(files[-1])
        files += [self.folder / f"output_{k}.bin" for k in range(len(self.interface["outputs"]))]
        dims = self.find_dims(inputs)
        return execute(*emulator, self.folder / "program", *dims, *files, status=status)

    def outputs_like(self, expected: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the last start wrote, which must fill these types and shapes."""
        assert len(expected) == len(self.interface["outputs"])
        return [
            np.fromfile(self.folder / f"output_{position}.bin", like.dtype).reshape(like.shape)
            for position, like in enumerate(expected)
        ]
