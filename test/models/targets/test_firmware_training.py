"""Training without an operating system, where a checkpoint is a block of memory."""

import numpy as np
from loaded_tape import Tape, link_for_training
from machines import BOARDS, on_machines
from onnx_support import parse, save
from support import execute, tenon

# Every value is exact, so that both machines have the same bits. As `frozen` is not trained, the
# checkpoint has a state dict, which firmware must keep of its metadata.
MODEL = """(float[2] x) => (float[2] y) <float[2] w = {1, 2}, float[2] frozen = {1, 0.5}> {
  p = Mul(x, w)  q = Mul(p, frozen)  y = Mul(p, q) }"""


@on_machines("cortex-m4")
def test_a_board_resumes_and_writes_the_bytes_of_the_file(machine, tmp_path):
    model = save(parse(MODEL), tmp_path)
    tape = Tape(link_for_training(model, tmp_path, "--grad", "w"))
    for name in ["first", "second"]:
        tape.backward(*tape.call(np.float32([1, -2])))
        tape.step(0.125, 0.5)
        tape.save(tmp_path / name)

    tenon("compile", model, "--grad", "w", *machine.flags, "-o", tmp_path / "model.o")
    sources = [BOARDS / "resume_training.c", tmp_path / "model.o"]
    program = machine.build(tmp_path, *sources, parts=["grad"])
    written = machine.start(program, (tmp_path / "first").read_bytes().ljust(2048, b"\xff"))
    assert written == (tmp_path / "second").read_bytes()
    assert b"frozen" in written
    symbols = execute("llvm-nm-22", "--format=just-symbols", tmp_path / "program").stdout.split()
    assert not {"malloc", "printf", "strerror", "tenon_checkpoint_save"} & set(symbols)
