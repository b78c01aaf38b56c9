"""What a command leaves when it fails or is stopped, and outputs that are not plain files."""

import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx_support import parse
from support import SOURCE, TOOL, execute, node, tenon, write_graph

HELLO = SOURCE / "docs" / "examples" / "hello" / "model.json"
STOPS = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]
COMPILE = ["compile", HELLO, "--cpu", "native", "--weights", "file", "-o"]
RUN = ["run", HELLO, "--input", "../x.npy", "../x.npy", "--output-dir", "."]
WRITERS = {
    "object": [*COMPILE, "net.o", "--depfile", "net.d"],
    "archive": [*COMPILE, "net.a"],
    "library": [*COMPILE, "net.so"],
    "stage": ["compile", HELLO, "--emit", "fuse", "-o", "net.mlir"],
    "convert": ["convert", HELLO, "-o", "net.json"],
    "run": [*RUN, "--reference"],
    "inspect": ["inspect", HELLO, "--html", "net.html"],
    "bench": ["bench", HELLO, "--iterations", 1, "--trace", "net.json", "--html", "net.html"],
}
each_writer = pytest.mark.parametrize("arguments", WRITERS.values(), ids=WRITERS)


class Folder:
    """Has earlier outputs. Commands run in it, and it is their TMPDIR too."""

    def __init__(self, path):
        self.path = path
        self.options = {"cwd": path, "env": {**os.environ, "TMPDIR": str(path)}}
        self.options["env"]["LLVM_DISABLE_SYMBOLIZATION"] = "1"
        path.mkdir()
        self.reset()

    def reset(self):
        names = [f"net.{end}" for end in "o a so h weights d mlir json html".split()]
        for name in [*names, "output_0.npy"]:
            (self.path / name).write_bytes(b"earlier")
        self.earlier = self.read()

    def read(self):
        return {path.name: path.is_dir() or path.read_bytes() for path in self.path.iterdir()}

    def get_changes(self):
        now = self.read()
        return {name for name in now | self.earlier if now.get(name) != self.earlier.get(name)}

    def fail(self, *arguments, tool=TOOL, **options):
        """The message of a command that must fail, and change nothing."""
        self.earlier = self.read()
        error = execute(tool, *arguments, status=1, **self.options | options).stderr
        assert not self.get_changes()
        return error

    @contextlib.contextmanager
    def start(self, *arguments, tool=TOOL, ignored=None, **options):
        def prepare():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for stop in STOPS:
                signal.signal(stop, signal.SIG_IGN if stop == ignored else signal.SIG_DFL)

        options = {"stderr": subprocess.PIPE, "text": True, **self.options, **options}
        with subprocess.Popen([tool, *map(str, arguments)], preexec_fn=prepare, **options) as child:
            try:
                yield child
                child.wait()
            finally:
                child.kill()

    @contextlib.contextmanager
    def pause_before_replacing(self, **options):
        """A compile that has begun all of its files, and waits for a reader of its depfile."""
        pipe = self.path.parent / "depfile"
        os.mkfifo(pipe)
        with self.start(*COMPILE, "net.o", "--depfile", pipe, **options) as child:
            wait_for(lambda: len(list(self.path.glob(".tenon-*"))) == 3, child)
            yield child, pipe.read_text


def wait_for(condition, child):
    while not condition():
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.005)


def limit(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((100, 2), "f"))
    return Folder(tmp_path / "100% dïfficult")


def with_linker(folder, script):
    """The tool, installed with `script` as its linker."""
    tool, linker = folder / "bin" / "tenon", folder / "libexec" / "tenon" / "bin" / "ld.lld"
    tool.parent.mkdir()
    linker.parent.mkdir(parents=True)
    shutil.copy(TOOL, tool)
    linker.write_text(f"#!/bin/sh\n{script}\n")
    linker.chmod(0o755)
    return tool


def test_a_bad_model_replaces_nothing(folder):
    folder.fail(*WRITERS["object"], "--shape", "position=3x3")


@each_writer
def test_a_full_disk_replaces_nothing(folder, arguments):
    error = folder.fail(*arguments, preexec_fn=limit(resource.RLIMIT_FSIZE, 500))
    assert error.count("File too large") == 1


@pytest.mark.parametrize("name", ["net.o", "net.weights", "net.h", "net.d"])
def test_any_one_file_that_cannot_be_written_keeps_the_others(folder, name):
    (folder.path / name).unlink()
    (folder.path / name).mkdir()
    assert f"{name}: cannot write this file: it is a folder" in folder.fail(*WRITERS["object"])


def test_a_device_that_is_full_keeps_the_others(folder):
    assert "No space left" in folder.fail(*COMPILE, "net.o", "--depfile", "/dev/full")


def test_a_read_only_folder(folder):
    def obey_permissions():
        drop_capability, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)

    folder.path.chmod(0o555)
    error = folder.fail(*WRITERS["object"], preexec_fn=obey_permissions)
    assert "the folder . is not writable" in error


def test_missing_folders_are_named(folder):
    assert "there is no folder absent" in folder.fail(*COMPILE, "absent/net.o")
    error = folder.fail(*WRITERS["object"], env={**os.environ, "TMPDIR": "absent"})
    assert "temporary file in absent: No such file or directory; set TMPDIR" in error
    assert "net.o: this is a file" in folder.fail(*RUN[:-1], "net.o", "--reference")


def test_a_replacement_that_fails_undoes_the_earlier_ones(folder):
    (folder.path / "net.weights").unlink()
    folder.earlier = folder.read()
    with folder.pause_before_replacing() as (child, resume):

        def find_header():
            return [
                path for path in folder.path.glob(".tenon-*") if b"#ifndef" in path.read_bytes()
            ]

        wait_for(find_header, child)
        find_header()[0].unlink()
        resume()
        assert "net.h: cannot write this file" in child.stderr.read()
    assert (child.returncode, folder.get_changes()) == (1, set())


@pytest.mark.parametrize("stop", STOPS)
def test_a_request_to_stop_removes_what_was_written(folder, stop):
    with folder.pause_before_replacing() as (child, _):
        child.send_signal(stop)
    assert (child.returncode, folder.get_changes()) == (-stop, set())


def test_a_signal_that_was_ignored_stays_so(folder):
    with folder.pause_before_replacing(ignored=signal.SIGHUP) as (child, resume):
        child.send_signal(signal.SIGHUP)
        assert resume().startswith("net.o:")
    assert (child.returncode, folder.get_changes()) == (0, {"net.o", "net.h", "net.weights"})


@pytest.mark.parametrize(
    "fault, message",
    [(signal.SIGSEGV, "crashed"), (signal.SIGABRT, "crashed"), (signal.SIGXCPU, "CPU time")],
)
def test_a_fault_is_a_status(folder, fault, message):
    with folder.pause_before_replacing() as (child, _):
        child.send_signal(fault)
        assert message in child.stderr.read()
    assert (child.returncode, folder.get_changes()) == (1, set())


def test_an_interrupt_at_any_moment_leaves_all_files_old_or_all_new(folder, tmp_path):
    inputs = {f"x{size}": ("f32", [size]) for size in range(2, 14)}
    nodes = [node("neg", name, f"y{name}") for name in inputs]
    model = write_graph(tmp_path / "shards.json", inputs, nodes, [f"y{name}" for name in inputs])
    arguments = ["compile", model, *WRITERS["object"][2:]]
    start = time.monotonic()
    tenon(*arguments, **folder.options)
    duration, new = time.monotonic() - start, folder.read()
    for moment in np.linspace(0.2, 1.1, 15):
        folder.reset()
        with folder.start(*arguments) as child:
            time.sleep(moment * duration)
            child.terminate()
        assert child.returncode in (0, -signal.SIGTERM)
        assert folder.read() in ([new, folder.earlier] if child.returncode else [new])


def test_even_a_kill_leaves_no_intermediate_files(folder, tmp_path):
    tool = with_linker(tmp_path, "kill -KILL $PPID")
    with folder.start(*RUN, tool=tool) as child:
        pass
    assert (child.returncode, folder.get_changes()) == (-signal.SIGKILL, set())


@pytest.mark.parametrize(
    "ending, message",
    [
        ("kill -KILL $$", "Killed; it may have run out of memory"),
        ("echo why >&2; exit 1", "why"),
        ("exit 3", "its exit status is 3"),
    ],
)
def test_a_linker_that_dies_halfway(folder, tmp_path, ending, message):
    tool = with_linker(tmp_path, f"echo half; {ending}")
    assert f"ld.lld failed: {message}" in folder.fail(*WRITERS["library"], tool=tool)


def test_a_lack_of_memory_is_a_status(folder, tmp_path):
    model = parse("(float[1] x) => (y) <int64[1] to = {9000000000}> { y = Expand(x, to) }")
    onnx.save(model, tmp_path / "huge.onnx")
    np.save(tmp_path / "x.npy", np.float32([1]))
    arguments = ["run", "../huge.onnx", "--input", "../x.npy", "--output-dir", ".", "--threads", 1]
    assert "memory" in folder.fail(*arguments, preexec_fn=limit(resource.RLIMIT_DATA, 4 << 30))


@pytest.mark.parametrize("arguments", [WRITERS["run"], WRITERS["bench"], ["--help"]])
def test_a_closed_pipe_is_a_quiet_failure(folder, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with folder.start(*arguments, stdout=writer) as child:
        os.close(writer)
        assert child.stderr.read() == ""
    assert (child.returncode, folder.get_changes()) == (1, set())


def test_no_file_takes_the_place_of_a_closed_standard_output(folder):
    tenon(*RUN, preexec_fn=lambda: os.close(1), **folder.options)
    polar = np.load(folder.path / "output_0.npy")
    np.testing.assert_allclose(polar, [[np.hypot(1.5, 1.5), np.pi / 4]] * 100, rtol=1e-6)


@pytest.mark.parametrize("name", ["target.json", "new.json"])
def test_a_symbolic_link_stays_one(tmp_path, name):
    (tmp_path / "target.json").write_text("earlier")
    (tmp_path / "link.json").symlink_to(name)
    tenon("convert", HELLO, "-o", tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / name).read_text())["outputs"] == ["polar"]


def test_a_loop_of_links(tmp_path):
    (tmp_path / "loop.json").symlink_to("loop.json")
    assert (
        "Too many levels" in tenon("convert", HELLO, "-o", tmp_path / "loop.json", status=1).stderr
    )


@pytest.mark.parametrize("name", ["-", "/dev/fd/1", "link", "/dev/fd/2"])
def test_a_redirected_stream_is_written_where_it_stands(folder, name):
    (folder.path / "link").symlink_to("/proc/self/fd/1")  # as /dev/stdout is
    arguments = ["compile", HELLO, "--emit", "import"]
    with (
        (folder.path / "net.mlir").open("a") as log,
        folder.start(*arguments, "-o", name, stdout=log, stderr=log) as child,
    ):
        pass
    assert child.returncode == 0
    assert (folder.path / "net.mlir").read_text() == "earlier" + tenon(*arguments).stdout


@pytest.mark.parametrize("name", ["net.o", "net.a", "net.so"])
def test_code_may_go_to_a_device(folder, name):
    (folder.path / name).unlink()
    (folder.path / name).symlink_to(os.devnull)
    folder.earlier = folder.read()
    tenon(*COMPILE, name, "--depfile", os.devnull, **folder.options)
    assert folder.get_changes() == {"net.h", "net.weights"}
    assert (folder.path / name).is_char_device()


@pytest.mark.parametrize(
    "arguments",
    [
        "convert model -o link.json",
        "compile model --emit import -o ./model",
        "compile model -o net.o --depfile model",
        "compile model -o net.o --weights file",
        "inspect model --html model",
        "bench model --iterations 1 --trace model",
    ],
)
def test_an_output_never_replaces_the_model(folder, arguments):
    model = parse("(float[2] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    (folder.path / "net.weights").unlink()
    external = {"save_as_external_data": True, "location": "net.weights", "size_threshold": 0}
    onnx.save(model, folder.path / "model", **external)
    (folder.path / "link.json").symlink_to("model")
    assert "it is read as a part of the model" in folder.fail(*arguments.split())


def test_two_outputs_in_one_place(folder):
    assert "two outputs would both go there" in folder.fail(*COMPILE, "net.o", "--depfile=./net.h")
