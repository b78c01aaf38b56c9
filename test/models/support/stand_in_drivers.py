"""Libraries that stand before the real GPU drivers, to count calls or to act as other devices."""

from pathlib import Path

from gpu_support import wgpu_library, wgpu_resources
from support import SOURCE, execute


def build_stand_in(backend: str, folder: Path, **macros: object) -> dict[str, str]:
    """Gives the variable that selects it. The C source explains the macros."""
    library = folder / f"stand_in_{backend}.so"
    real = [wgpu_library(), f"-Wl,-rpath,{wgpu_resources()}"]
    execute(
        *("cc", "-shared", "-fPIC", f"-I{wgpu_resources()}", "-o", library),
        *(f"-D{name}={value}" for name, value in macros.items()),
        SOURCE / "test" / "models" / "gpu" / f"stand_in_{backend}.c",
        *("-Wl,--no-as-needed", *(real if backend == "webgpu" else ["-l:libOpenCL.so.1"]), "-ldl"),
    )
    return {f"TENON_{backend.upper()}_LIBRARY": str(library)}
