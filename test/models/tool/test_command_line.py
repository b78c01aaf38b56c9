"""Bad usage, and what the tool shows on a terminal."""

import os
import pty
import subprocess

import pytest
from support import SOURCE, TOOL, node, tenon, write_graph

HELLO = SOURCE / "docs" / "examples" / "hello" / "model.json"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "no command is given"),
        ("complie m", 'unknown command "complie"; did you mean "compile"?'),
        ("m.onnx", "the commands are compile, run,"),
        ("compile", "no model is given"),
        ("compile m", "-o must name a file that ends in .o, .a or .so"),
        ("compile m -o m.c", "-o must name a file that ends in .o, .a or .so"),
        ("convert m -o m.onnx", "ends in .tenon or .json"),
        ("convert -o w.safetensors", "no model is given"),
        ("convert --checkpoint c -o m.tenon", "no model is given"),
        ("convert --checkpoint w -o c.checkpoint", "--name must give the scope"),
        ("convert --checkpoint a --checkpoint b -o w.safetensors", "it takes the model"),
        ("convert m --quantize int8 -o w.safetensors", "--quantize makes a graph"),
        ("compile m n -o m.o", 'unexpected "n" after the model "m"'),
        ("compile m -o", "-o needs a value"),
        ("compile m -o m.o --threads 2", "`tenon compile` does not take --threads"),
        ("compile m -o m.o --json", "does not take --json; see `tenon compile --help`"),
        ("compile m -o m.o --name my-net", "such as my_net"),
        ("compile m -o m.o --name tenon", 'a C identifier other than "tenon"'),
        ("compile m --emit imprt", 'did you mean "import"?'),
        ("compile m -o m.o --cpu nonesuch", "nonesuch"),
        ("compile m -o m.o --target nonesuch", "nonesuch"),
        ("bench m --thread 2", 'unknown flag --thread; did you mean "--threads"?'),
        ("bench m --threads -1", "expected a whole number from 0 to"),
        ("bench m --iterations=0", "expected a whole number from 1 to"),
        ("bench m --json=yes", "--json takes no value"),
        ("bench m --dim batch", "such as batch=1"),
        ("bench m --dim n=1 --dim n=2", '"n" is given twice'),
        ("bench m --shape x=1,3", "such as image=1x3x224x224"),
        ("bench m --const x", "such as axes=axes.npy"),
        ("run m --input x.npy", "--output-dir is missing"),
        ("run m --output-dir d --output-format csv", "expected npy or pb"),
        ("check m --data d --input x.npy", "--data brings its own inputs"),
        ("--json inspect m", "a command comes before --json"),
        ("compile m -o m.o -O2", "optimization is on unless -O0 is given"),
        ("compile m --output m.o", "name the file with -o"),
        ("run m -o d", "name a folder with --output-dir"),
        ("bench m --device gpu", "opencl or webgpu for a GPU"),
        ("bench m --dim a=1,b=2", "repeat the flag for each"),
        ("bench m --dim a=1 b=2", "--dim takes one value, so repeat it for each"),
        ("check m --reference", "nothing to compare with"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    assert message in tenon(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_a_file_that_looks_like_a_flag(tmp_path):
    (tmp_path / "-net").touch()
    assert "write ./-net" in tenon("check", "-net", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "flag, message",
    [
        ("--const=position=2.5", "--const takes a file, so save the value with numpy.save()"),
        ("--input=position=", "write --input position=FILE, with no space"),
        ("--input=.", "this is a folder; name a file in it"),
    ],
)
def test_values_that_are_not_files(tmp_path, flag, message):
    assert message in tenon("check", HELLO, flag, status=1, cwd=tmp_path).stderr


def write_slow_model(path):
    """Many different kernels, so that compiling takes far longer than starting does."""
    inputs = {f"x{size}": ("f32", [3, size]) for size in range(2, 400)}
    nodes = [node("softmax", name, f"y{name}", axis=1) for name in inputs]
    return write_graph(path, inputs, nodes, [f"y{name}" for name in inputs])


def test_progress_is_shown_on_a_terminal(tmp_path):
    command = [TOOL, "compile", write_slow_model(tmp_path / "slow.json"), "-o", tmp_path / "net.o"]
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = os.read(reader, 4)
        process.terminate()
    os.close(reader)
    assert shown == b"\r\x1b[K"
