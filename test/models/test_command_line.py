"""Bad usage, files that are not models, and what a failure leaves behind."""

import os
import pty
import resource
import signal
import struct
import subprocess
import time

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
        ("compile m n -o m.o", 'unexpected "n" after the model "m"'),
        ("compile m -o", "-o needs a value"),
        ("compile m -o m.o --threads 2", "`tenon compile` does not take --threads"),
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
        ("check m --reference", "nothing to compare with"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    assert message in tenon(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "contents, message",
    [
        (None, "cannot read the model: No such file"),
        (b"", "this file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"PK\3\4" + bytes(26) + b"model/data.pkl", "a PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a" + bytes(10), "a PyTorch checkpoint"),
        (b"\x1f\x8b\x08", "a compressed archive"),
        (struct.pack("<Q", 123) + b'{"w":{}}'.ljust(123), "a safetensors file"),
        (b"\x1c\0\0\0TFL3" + bytes(8), "this TFLite model is truncated or damaged"),
        (b"GGUF\3\0\0\0", "a GGUF file"),
        (b"\x89HDF\r\n", "an HDF5 file"),
        (b"\x93NUMPY\1\0", "a NumPy array, not a model"),
        (b"!<arch>\n", "compiled code, not a model"),
        ('{"nodes": []}'.encode("utf-16"), "save a JSON graph as UTF-8"),
        (b"```json\n{}\n```\n", "a Markdown code block"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(tmp_path, contents, message):
    model = tmp_path / "model.onnx"
    if contents is not None:
        model.write_bytes(contents)
    error = tenon("compile", model, "-o", tmp_path / "model.o", status=1).stderr
    assert error.startswith(f"error: {model}: ")
    assert message in error


@pytest.fixture
def folder(tmp_path):
    """A folder with earlier outputs, which must be as they were, with nothing beside them."""
    folder = tmp_path / "100% dïfficult"
    folder.mkdir()
    earlier = {name: b"earlier" for name in ("net.o", "net.so", "net.h", "net.json", "other.o")}
    for name, contents in earlier.items():
        (folder / name).write_bytes(contents)
    (folder / "other.h").mkdir()
    yield folder
    (folder / "other.h").rmdir()
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == earlier


def test_a_bad_model_replaces_nothing(folder):
    tenon("compile", HELLO, "-o", folder / "net.o", "--shape", "position=3x3", status=1)


def test_an_unwritable_header_keeps_the_object(folder):
    assert "it is a folder" in tenon("compile", HELLO, "-o", folder / "other.o", status=1).stderr


def test_a_missing_folder_is_named(folder):
    error = tenon("compile", HELLO, "-o", folder / "absent" / "net.o", status=1).stderr
    assert f"there is no folder {folder / 'absent'}" in error


@pytest.mark.parametrize("command, output", [("compile", "net.o"), ("convert", "net.json")])
def test_a_failed_write_replaces_nothing(folder, command, output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    environment = {**os.environ, "TMPDIR": str(folder)}
    process = tenon(
        command, HELLO, "-o", folder / output, status=1, preexec_fn=limit, env=environment
    )
    assert "File too large" in process.stderr


def write_slow_model(path):
    """Many different kernels, so that compiling takes far longer than starting does."""
    inputs = {f"x{size}": ("f32", [3, size]) for size in range(2, 400)}
    nodes = [node("softmax", name, f"y{name}", axis=1) for name in inputs]
    return write_graph(path, inputs, nodes, [f"y{name}" for name in inputs])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(tmp_path, folder, stop):
    command = [TOOL, "compile", write_slow_model(tmp_path / "slow.json"), "-o", folder / "net.so"]
    with subprocess.Popen(
        command,
        env={**os.environ, "TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(folder.glob("tenon-*.o")):
            time.sleep(0.002)
        process.send_signal(stop)
    assert process.returncode == -stop


def test_progress_is_shown_on_a_terminal(tmp_path, folder):
    command = [TOOL, "compile", write_slow_model(tmp_path / "slow.json"), "-o", folder / "net.o"]
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = os.read(reader, 4)
        process.terminate()
    os.close(reader)
    assert shown == b"\r\x1b[K"


def test_a_closed_pipe_is_not_a_signal():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([TOOL, "--help"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (process.returncode, process.stderr) == (1, b"")


def test_a_symbolic_link_stays_one(tmp_path):
    (tmp_path / "target.json").write_text("earlier")
    (tmp_path / "link.json").symlink_to("target.json")
    tenon("convert", HELLO, "-o", tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert "polar" in (tmp_path / "target.json").read_text()
