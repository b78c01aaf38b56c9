"""Compiles a case's model with step.c into a library, and trains through that."""

import ctypes
import json
import subprocess

import numpy as np

from trainers.cases import BUILD, HERE, LEARNING_RATE, SOURCE, Arrays, Case

DTYPES = {"int64": 4, "float32": 11}  # as tenon.h numbers them


def build(case: Case) -> None:
    def run(*command: object) -> None:
        subprocess.run([str(word) for word in command], cwd=case.folder, check=True)

    def compile_model(file: str, output: str, *flags: str) -> None:
        run(BUILD / "bin" / "tenon", "compile", file, "-o", output, "--cpu", "native", *flags)

    loss = ["--loss", "cross-entropy" if case.classes else "mse"]
    if case.is_sequence:
        # The loss is a module of its own, on the stacked outputs of the cell.
        outputs = {"name": "outputs", "type": "f32", "shape": case.inputs["x"]}
        graph = {"inputs": [outputs], "outputs": ["outputs"]}
        (case.folder / "loss.json").write_text(json.dumps(graph))
        compile_model("model.pt2", "cell.o", "--grad", "h,c,@weights")
        compile_model("loss.json", "model.o", "--grad", "outputs", *loss)
    else:
        compile_model("model.pt2", "model.o", "--grad", "@weights", *loss)
    run(
        *("cc", "-O2", "-shared", "-fPIC", "-I.", f"-I{SOURCE}/runtime/include", HERE / "step.c"),
        *("model.o", *(["-DSEQUENCE", "cell.o"] if case.is_sequence else [])),
        *(BUILD / "lib" / f"libtenon_{library}.a" for library in ("grad", "runtime")),
        *("-pthread", "-lm", "-o", "step.so"),
    )


class Trainer:
    def __init__(self, case: Case, threads: int) -> None:
        self.case = case
        self.library = ctypes.CDLL(str(case.folder / "step.so"))
        self.library.start(threads, ctypes.c_double(LEARNING_RATE))
        for array in case.make_batch():
            shape = array.ctypes.shape_as(ctypes.c_int64)
            self.library.add_to_batch(array.ctypes, DTYPES[array.dtype.name], array.ndim, shape)
        self.step = self.library.step
        self.step.restype = ctypes.c_float

    def gradients(self) -> Arrays:
        gradients = self.case.load_weights()
        for name, array in gradients.items():
            array.fill(np.nan)
            self.library.read_gradient(name.encode(), array.ctypes)
        return gradients
