"""The installed tree and the Debian package, used without the checkout."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from install_support import EXAMPLES, HELLO, install
from support import BUILD, SOURCE, STRICT, execute


def out_of_reach(*folders):
    """The start of a command that cannot see these folders, where the system allows that."""
    hide = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))} && " for folder in folders)
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{hide}exec "$@"', "sh"]
    return (
        command if subprocess.run([*command, "true"], capture_output=True).returncode == 0 else []
    )


def assert_builds_hello(prefix, folder, *hidden):
    shutil.copytree(EXAMPLES / "hello", folder, dirs_exist_ok=True)
    start = out_of_reach(*hidden, *(f for f in [BUILD, SOURCE] if not folder.is_relative_to(f)))
    tool = prefix / "bin" / "tenon"
    execute(*start, tool, "check", "model.json", cwd=folder)
    execute(*start, tool, "compile", "model.json", "-o", "model.o", "--cpu=native", cwd=folder)
    environment = {**os.environ, "PKG_CONFIG_PATH": str(next(prefix.glob("lib*/pkgconfig")))}
    flags = execute("pkg-config", "--cflags", "--libs", "tenon", env=environment).stdout
    execute(*start, "cc", *STRICT, "main.c", "model.o", *shlex.split(flags), cwd=folder)
    assert execute(*start, "./a.out", cwd=folder).stdout == HELLO


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("install"))


def test_a_moved_installation_compiles_and_runs_a_model(prefix, tmp_path):
    assert_builds_hello(prefix, tmp_path)


def test_nothing_installed_names_the_checkout_or_the_first_prefix(prefix):
    texts = [path.read_text() for kind in ["*.cmake", "*.pc"] for path in prefix.rglob(kind)]
    texts.append(execute("readelf", "--dynamic", prefix / "bin" / "tenon").stdout)
    for folder in [SOURCE, BUILD, prefix.parent]:
        assert [text for text in texts if f"{folder}/" in text] == []


def test_every_library_has_a_pkg_config_file_that_links_it(prefix, tmp_path):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(next(prefix.glob("lib*/pkgconfig")))}
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    libraries = list(prefix.glob("lib*/libtenon_*.a"))
    assert {"libtenon_runtime.a", "libtenon_grad.a"} <= {library.name for library in libraries}
    for library in libraries:
        package = library.stem.replace("libtenon_", "tenon-").removesuffix("-runtime")
        flags = shlex.split(execute("pkg-config", "--libs", package, env=environment).stdout)
        whole = ["-Wl,--whole-archive", library, "-Wl,--no-whole-archive"]
        execute("cc", "main.c", *whole, *flags, cwd=tmp_path)


def test_the_llvm_component_stands_in_for_the_systems(tmp_path):
    prefix = install(tmp_path, "llvm")
    bundle = prefix / "libexec" / "tenon"
    for program in [prefix / "bin" / "tenon", bundle / "bin" / "ld.lld"]:
        found = re.findall(
            r"lib(?:LLVM|MLIR|protobuf|z3)\S* => (.*) \(", execute("ldd", program).stdout
        )
        assert {os.path.dirname(os.path.realpath(path)) for path in found} == {str(bundle / "lib")}
    assert_builds_hello(prefix, tmp_path / "hello")

    (bundle / "bin" / "ld.lld").write_text("#!/bin/sh\necho the bundled linker >&2; exit 1\n")
    command = [prefix / "bin" / "tenon", "check", EXAMPLES / "hello" / "model.json"]
    assert "the bundled linker" in execute(*command, status=1).stderr
    shutil.rmtree(bundle)  # 250 MB


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
def test_the_debian_package_declares_its_dependencies_and_works(tmp_path):
    execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (package,) = tmp_path.glob("tenon_*.deb")
    depends = execute("dpkg-deb", "--field", package, "Depends").stdout
    for name in ["libc6", "libllvm22", "libmlir-22", "libprotobuf", "lld-22"]:
        assert name in depends
    entries = [line.split() for line in execute("dpkg-deb", "-c", package).stdout.splitlines()]
    assert {entry[1] for entry in entries} == {"root/root"}
    assert [e[5] for e in entries if not e[5].startswith("./usr/") or "libexec" in e[5]] == []
    execute("dpkg-deb", "--extract", package, tmp_path / "root")
    assert_builds_hello(tmp_path / "root" / "usr", tmp_path / "hello")
