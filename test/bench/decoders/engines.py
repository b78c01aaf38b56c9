"""Builds decoder.h for each engine, as a library to call and as a program to start."""

import ctypes
import importlib.metadata
import json
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import contenders
import numpy as np
from inference.footprint import Cost, measure_process

from .models import CONTEXT, Model

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Engine:
    folder: Path  # with decoder.so and first_token
    model: Path
    weight_bytes: int
    cache: str
    flash: bool = False
    compilation: Cost | None = None  # for Tenon alone

    def command(self, threads: int, prompt: np.ndarray) -> list[str]:
        words = [self.folder / "first_token", self.model, threads, int(self.flash), *prompt]
        return [str(word) for word in words]


class Decoder:
    def __init__(self, engine: Engine, threads: int, vocabulary: int):
        self.library = ctypes.CDLL(str(engine.folder / "decoder.so"))
        self.library.open_decoder.restype = ctypes.c_void_p
        self.library.read_tokens.restype = ctypes.POINTER(ctypes.c_float * vocabulary)
        handle = self.library.open_decoder(bytes(engine.model), threads, engine.flash)
        self.handle = ctypes.c_void_p(handle)
        self.length = 0

    def read(self, tokens: np.ndarray, start: int, end: int, step: int) -> np.ndarray:
        """Goes back to `start`, reads on to `end` in calls of `step`, and gives the last scores."""
        if self.length > start:
            self.library.rewind_decoder(self.handle, start)
        address = tokens.ctypes.data
        for position in range(start, end, step):
            first = ctypes.c_void_p(address + position * tokens.itemsize)
            logits = self.library.read_tokens(self.handle, first, min(step, end - position))
        self.length = end
        return np.array(logits.contents)

    def close(self) -> None:
        self.library.close_decoder(self.handle)


def locate(package: str, path: str) -> Path:
    """Does not import the package, which would load its libraries for Python's use."""
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))


def build(model: Model, folder: Path, source: str, *arguments: str | Path) -> None:
    sizes = [f"-DCONTEXT={CONTEXT}", f"-DVOCABULARY={model.shape.vocabulary}"]
    library, program = folder / "decoder.so", folder / "first_token"
    inputs = [*sizes, "-shared", "-fPIC", HERE / source, *arguments]
    if (folder / "model.o").exists():
        contenders.link_with_model(folder, library, *inputs)
    else:
        subprocess.run(["cc", "-O2", *inputs, "-o", library], check=True)
    main = HERE / "first_token.c"
    subprocess.run(["cc", "-O2", *sizes, main, library, "-o", program], check=True)


def build_tenon(model: Model, folder: Path, cache: str, cpu: str | None) -> Engine:
    folder.mkdir()
    command = [
        *map(str, [contenders.TOOL, "compile", model.onnx, "-o", folder / "model.o"]),
        "--state=past_key_values.*=present.*",
        f"--max-dim=past_sequence_length={CONTEXT}",
        "--dim=batch_size=1",
        f"--dim=kv_cache_dim={model.shape.depth}",
        "--output-tensor=logits[:,-1:]",
        *(["--state-type=f16"] if cache == "f16" else []),
        *([f"--cpu={cpu}"] if cpu else []),
    ]
    compilation = measure_process(command, folder)
    build(model, folder, "with_tenon.c")
    (folder / "model.o").unlink()
    text = subprocess.check_output([contenders.TOOL, "inspect", folder / "decoder.so", "--json"])
    return Engine(folder, model.onnx, json.loads(text)["weight_bytes"], cache, False, compilation)


def build_llama(model: Model, folder: Path) -> Engine:
    folder.mkdir()
    headers = locate("llama-cpp-python", "include")
    libraries = locate("llama-cpp-python", "llama_cpp/lib")
    flags = [f"-I{headers}", "-Wno-deprecated-declarations", f"-Wl,-rpath,{libraries}"]
    build(model, folder, "with_llama.c", *flags, libraries / "libllama.so")
    return Engine(folder, model.gguf, model.gguf.stat().st_size, "f16")


def build_genai(model: Model, folder: Path) -> Engine:
    folder.mkdir()
    # The package has the library under its full version, but not under the name that GenAI opens.
    runtime = folder / "libonnxruntime.so.1"
    runtime.symlink_to(next(locate("onnxruntime", "onnxruntime/capi").glob("libonnxruntime.so.*")))
    library = locate("onnxruntime-genai", "onnxruntime_genai/libonnxruntime-genai.so")
    flags = ["-Wl,--no-as-needed", f"-Wl,-rpath,{folder}:{library.parent}"]
    build(model, folder, "with_genai.c", *flags, runtime, library)
    return Engine(folder, model.folder, (model.folder / "model.onnx.data").stat().st_size, "f32")


def build_engines(model: Model, folder: Path, cpu: str | None) -> dict[str, Engine]:
    llama = build_llama(model, folder / "llama")
    return {
        "Tenon f32": build_tenon(model, folder / "f32", "f32", cpu),
        "GenAI": build_genai(model, folder / "genai"),
        "Tenon f16": build_tenon(model, folder / "f16", "f16", cpu),
        "llama.cpp": llama,
        "llama.cpp flash": replace(llama, flash=True),
    }
