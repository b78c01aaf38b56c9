"""Tenon as its users get it: installed, and found by their own CMake projects."""

import os
import shutil
import sys
from pathlib import Path

from support import BUILD, SOURCE, STRICT, Process, execute

EXAMPLES = SOURCE / "docs" / "examples"
HELLO = """\
point 0: distance 5.000, angle 0.927
point 1: distance 2.000, angle 1.571
point 2: distance 1.414, angle -2.356
"""


def install(folder: Path, *components: str) -> Path:
    """Gives a prefix that has been moved since it was installed."""
    for component in ["tenon", *components]:
        execute("cmake", "--install", BUILD, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved prefix")


def with_path(*folders: Path) -> dict[str, str]:
    return {**os.environ, "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]])}


class Project:
    """A CMake project, with warnings as errors, that is built in its folder `build`."""

    def __init__(self, source: Path, *options: object, generator: str = "Ninja"):
        self.source, self.folder = source, source / "build"
        flags = [f"-DCMAKE_{language}_FLAGS_DEBUG={' '.join(STRICT)}" for language in ["C", "CXX"]]
        self.options = [
            "-G",
            generator,
            "-Werror=dev",
            "-DCMAKE_BUILD_TYPE=Debug",
            *flags,
            *options,
        ]

    def configure(self, *options: object, **settings: object) -> Process:
        return execute(
            "cmake", "-S", self.source, "-B", self.folder, *self.options, *options, **settings
        )

    def build(self, status: int = 0) -> str:
        """Gives what the build printed."""
        if not self.folder.exists():
            self.configure()
        process = execute("cmake", "--build", self.folder, status=status)
        return process.stdout + process.stderr

    def run(self, program: str, *arguments: object, **settings: object) -> Process:
        return execute(self.folder / program, *arguments, cwd=self.source, **settings)


def open_example(name: str, folder: Path, *options: object, generator: str = "Ninja") -> Project:
    """A copy of an example, which uses an installation of its own."""
    prefix = install(folder)
    examples = prefix / "share" / "doc" / "tenon" / "examples"
    shutil.copytree(examples / "common", folder / "common")
    source = shutil.copytree(examples / name, folder / name)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPython_EXECUTABLE={sys.executable}"]
    return Project(source, *settings, *options, generator=generator)


def commit_sources(folder: Path) -> str:
    """Gives the URL of a repository with the parts of this project that are not the compiler."""
    leftovers = shutil.ignore_patterns("__pycache__")
    for name in ["cmake", "runtime", "schemas"]:
        shutil.copytree(SOURCE / name, folder / name, ignore=leftovers)
    for name in ["CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"]:
        shutil.copy(SOURCE / name, folder)
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", "-C", folder, *(word for setting in settings for word in ["-c", setting])]
    execute(*git, "init", "--initial-branch=main")
    execute(*git, "add", ".")
    execute(*git, "commit", "--message=Sources")
    return folder.as_uri()
