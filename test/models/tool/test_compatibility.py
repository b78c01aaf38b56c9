"""What was written against a release still works. docs/compatibility.md has the rules."""

import inspect
import os
import platform
import re
import shutil
import sys

import numpy as np
import pytest
from gpu_support import find_drivers
from install_support import Project, install, with_path
from python_support import PACKAGES
from python_support import tenon as package
from support import BUILD, GOLDEN, INCLUDE, SOURCE, STRICT, TOOL, execute, tenon

RELEASES = sorted(GOLDEN.glob("release_*"))


def each_release(part):
    """Those that have this file or folder: a release brings clients only of what it adds."""
    releases = [release for release in RELEASES if (release / part).exists()]
    return pytest.mark.parametrize("release", releases, ids=lambda folder: folder.name)


def run_programs(release, folder, weights):
    find_drivers()
    arguments = {"inference": [weights], "owners": [weights], "training": [folder / "trained"]}
    for source in [*release.glob("*.c"), *release.glob("*.cpp")]:
        execute(folder / source.stem, *arguments.get(source.stem, []))


@each_release("CMakeLists.txt")
def test_a_project_builds_and_runs(release, tmp_path):
    source = shutil.copytree(release, tmp_path / "source")
    project = Project(source, f"-DCMAKE_PREFIX_PATH={install(tmp_path)}")
    project.build()
    run_programs(release, project.folder, project.folder / "lookup.weights")


@each_release("compiled")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the objects are for x86-64")
def test_compiled_models_run_on_this_runtime(release, tmp_path):
    compiled = release / "compiled"
    libraries = [f"-ltenon_{name}" for name in ["grad", "opencl", "webgpu", "runtime"]]
    options = [*STRICT, f"-I{INCLUDE}", f"-I{compiled}", f"-L{BUILD / 'lib'}", "-pthread"]
    for source in [*release.glob("*.c"), *release.glob("*.cpp")]:
        compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++17"]
        files = [source, *compiled.glob("*.o"), *libraries, "-lm"]
        execute(*compiler, *options, *files, "-o", tmp_path / source.stem)
    run_programs(release, tmp_path, compiled / "lookup.weights")

    library = tmp_path / "lookup.so"
    execute("cc", "-shared", compiled / "lookup.o", "-o", library)
    shutil.copy(compiled / "lookup.weights", tmp_path)
    assert package.load(library)([2, 0]).tolist() == [[5, 6], [1, 2]]
    assert "f32[2, 2]" in tenon("inspect", library).stdout


@each_release("commands.sh")
def test_a_shell_script_runs(release, tmp_path):
    find_drivers()
    np.save(tmp_path / "x.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "one.npy", np.float32(1))
    execute("sh", release / "commands.sh", cwd=tmp_path, env=with_path(TOOL.parent))


@each_release("script.py")
def test_a_python_script_runs(release, tmp_path):
    environment = {**with_path(TOOL.parent), "PYTHONPATH": os.fspath(PACKAGES)}
    execute(sys.executable, release / "script.py", tmp_path, env=environment)


def list_fields(schema):
    tables = re.findall(r"(?:table|struct) (\w+) {([^}]*)}", read_code([schema]))
    return {name: re.findall(r"(\w+):[\w[]", body) for name, body in tables}


@each_release("schemas")
@pytest.mark.parametrize("name", ["checkpoint.fbs", "graph.fbs", "module.fbs"])
def test_a_schema_has_only_grown(release, name):
    earlier, current = release / "schemas" / name, SOURCE / "schemas" / name
    execute("flatc", "--conform", earlier, current)
    # Some versions of flatc let a last field be removed, or a field be renamed.
    fields = list_fields(current)
    for table, names in list_fields(earlier).items():
        assert fields[table][: len(names)] == names


@pytest.mark.parametrize(
    "before, after",
    [
        ("  offset:uint64;", "  flags:uint32;\n  offset:uint64;"),
        ("weight:bool = true", "weight:bool = false"),
        ("version:uint32", "version:uint64"),
        ("{ Flag, Integer,", "{ Integer, Flag,"),
    ],
)
def test_the_schema_check_notices_a_break(before, after, tmp_path):
    text = (SOURCE / "schemas" / "graph.fbs").read_text()
    assert before in text
    (tmp_path / "graph.fbs").write_text(text.replace(before, after))
    earlier = RELEASES[0] / "schemas" / "graph.fbs"
    process = execute("flatc", "--conform", earlier, tmp_path / "graph.fbs", status=1)
    assert "don't conform" in process.stdout + process.stderr


def read_code(paths):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(p.read_text() for p in paths), flags=re.DOTALL)


def find_unused(names, *patterns):
    """Those of `names` that no release's files use."""
    text = "".join(
        p.read_text() for pattern in patterns for p in GOLDEN.glob(f"release_*/{pattern}")
    )
    assert names
    return sorted(set(names) - set(re.findall(r"-*\w[\w-]*(?<!-)|\w+", text.replace("->", " "))))


def test_every_name_of_the_c_api_is_frozen():
    headers = [path for path in (INCLUDE / "tenon").glob("*.h") if "abi" not in path.name]
    names = re.findall(r"\b(?:tenon_\w+|TENON_(?!\w+_H\b)\w+)", read_code(headers))
    assert find_unused(names, "*.c") == []


def test_every_flag_is_frozen():
    commands = re.findall(r"^  (\w+) ", tenon("--help").stdout, re.MULTILINE)
    manuals = "".join(tenon(command, "--help").stdout for command in commands)
    flags = re.findall(r"^  (-[\w-]+)", manuals, re.MULTILINE)
    assert find_unused(commands + flags, "commands.sh") == []


def test_every_name_of_the_python_package_is_frozen():
    model = package.compile(RELEASES[0] / "lookup.json")
    names = [*package.__all__, *(name for name in dir(model) if not name.startswith("_"))]
    for function in package.compile, package.load:
        names += list(inspect.signature(function).parameters)[1:]
    assert find_unused(names, "script.py") == []


def test_the_version_is_the_same_everywhere():
    parts = re.findall(
        r"#define TENON_VERSION_\w+ (\d+)", (INCLUDE / "tenon" / "tenon.h").read_text()
    )
    assert ".".join(parts) == tenon("--version").stdout.split()[1] == package.__version__
