"""pip, from a git URL to a fresh environment. The wheel takes this build's compiler, which would
take minutes to build again."""

import shutil
import sys
import sysconfig

from install_support import EXAMPLES, HELLO, Project, commit_sources, with_path
from python_support import tenon
from support import TOOL, execute

SCRIPT = """
import importlib.resources, sys, tenon, tenon.backend
assert tenon.__file__.startswith(sys.prefix)
assert {"py.typed", "_runtime.pyi"} <= {f.name for f in importlib.resources.files(tenon).iterdir()}
print(tenon.compile("model.json", library="hello.so")([[2, 3]], [[2, 2]])[0, 0])
"""


def test_a_wheel_gives_the_command_the_package_and_cmake_files(tmp_path):
    url = commit_sources(tmp_path / "repository")
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index"]
    settings = [
        "cmake.define.TENON_BUILD_COMPILER=OFF",
        f"cmake.define.TENON_EXECUTABLE={TOOL}",
        "cmake.build-type=None",  # half the time of an optimized one
    ]
    options = ["--no-build-isolation", *(f"--config-settings={s}" for s in settings)]
    execute(*pip, "wheel", f"git+{url}", *offline, *options, cwd=tmp_path)
    (wheel,) = tmp_path.glob(f"tenon_compiler-{tenon.__version__}-*.whl")

    prefix = tmp_path / "an environment"
    python = prefix / "bin" / "python"
    execute(sys.executable, "-m", "venv", "--without-pip", prefix)
    execute(*pip, "--python", python, "install", wheel, *offline)
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("platlib"))

    source = shutil.copytree(EXAMPLES / "hello", tmp_path / "hello")
    assert execute(python, "-I", "-c", SCRIPT, cwd=source).stdout == "5.0\n"
    project = Project(source)
    project.configure(env=with_path(prefix / "bin"))
    project.build()
    assert project.run("hello").stdout == HELLO

    (prefix / "bin" / "tenon").unlink()
    script = "import tenon; print(tenon.load('hello.so').name); tenon.compile('model.json')"
    process = execute(python, "-I", "-c", script, cwd=source, env={"PATH": ""}, status=1)
    assert process.stdout == "hello\n" and "this installation has no compiler" in process.stderr
