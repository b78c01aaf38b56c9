"""Training without an operating system, where a checkpoint is a block of memory."""

import numpy as np
from loaded_tape import Tape, link_for_training
from machines import BOARDS, on_machines
from onnx_support import parse, save
from support import INCLUDE, STRICT, execute, tenon

# Every value is exact, so that both machines have the same bits.
MODEL = "(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { p = Mul(x, w) y = Mul(p, p) }"


@on_machines("cortex-m4")
def test_a_board_resumes_and_writes_the_bytes_of_the_file(machine, tmp_path):
    model = save(parse(MODEL), tmp_path)
    tape = Tape(link_for_training(model, tmp_path, "--grad", "w"))
    for name in ["first", "second"]:
        tape.backward(*tape.call(np.float32([1, -2])))
        tape.step(0.125, 0.5)
        tape.save(tmp_path / name)

    tenon("compile", model, "--grad", "w", *machine.flags, "-o", tmp_path / "model.o")
    toolchain = machine.toolchain
    execute(
        *(toolchain.compiler, *toolchain.flags, *STRICT, "-Os", f"-I{INCLUDE}", f"-I{tmp_path}"),
        *(BOARDS / "resume_training.c", tmp_path / "model.o", *machine.link),
        *(toolchain.build_runtime("grad"), "-lm", "-Wl,--gc-sections,--fatal-warnings"),
        *("-o", tmp_path / "program"),
    )
    (tmp_path / "input.bin").write_bytes((tmp_path / "first").read_bytes().ljust(2048, b"\xff"))
    execute(*machine.emulator, "program", cwd=tmp_path, timeout=60)
    assert (tmp_path / "output.bin").read_bytes() == (tmp_path / "second").read_bytes()
    symbols = execute("llvm-nm-22", "--format=just-symbols", tmp_path / "program").stdout.split()
    assert not {"printf", "strerror", "tenon_checkpoint_save"} & set(symbols)
