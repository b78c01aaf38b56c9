"""OpenVINO and IREE as contenders on ONNX files, in f32 and for the problem's exact shapes."""

import hashlib
import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import contenders
import numpy as np
import onnx
from contenders import Contender, Problem

from inference.cases import cache_folder

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=131072",
    # This makes its convolutions about twice as fast.
    "--iree-preprocessing-pass-pipeline="
    "builtin.module(util.func(iree-preprocessing-convert-conv-to-channels-last))",
]
IREE_PATIENCE_SECONDS = 1800


class Refusal(Exception):
    """A peer cannot run a model."""


def openvino(problem: Problem) -> Contender:
    # Importing its model converter, which nothing here uses, would report usage over the network.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": problem.threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that calls every contender.
    }
    try:
        core = ov.Core()
        model = core.read_model(problem.path)
        model.reshape({name: list(array.shape) for name, array in problem.inputs.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    except RuntimeError as error:
        raise Refusal("cannot load it") from error
    for name, array in problem.inputs.items():
        request.set_tensor(name, ov.Tensor(array, shared_memory=array.ndim > 0))
    # The wrapper's own `infer` would convert inputs and copy outputs.
    infer = ov._pyopenvino.InferRequest.infer
    return Contender(
        lambda: infer(request, {}, True, False),
        lambda: [tensor.data for tensor in request.output_tensors],
    )


def write_for_iree(problem: Problem, path: Path) -> None:
    """With fixed shapes, and the arithmetic on them folded: IREE fails on some of it."""
    from onnxscript import optimizer

    model = onnx.load(problem.path)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:], model.graph.value_info[:]
    model.graph.input.extend(inputs)
    shapes = [array.shape for array in [*problem.inputs.values(), *problem.expected]]
    for value, shape in zip([*model.graph.input, *model.graph.output], shapes, strict=True):
        for dim, extent in zip(value.type.tensor_type.shape.dim, shape, strict=True):
            dim.dim_value = extent
    model.ir_version = max(model.ir_version, 8)
    model.graph.name = "main"
    if problem.dims:
        model = optimizer.optimize(model)
    onnx.save(model, path)


def compile_for_iree(problem: Problem) -> Path:
    """Takes minutes, so the result is kept, as is a failure's log."""
    cpu = next(line for line in open("/proc/cpuinfo") if line.startswith(("flags", "Features")))
    with problem.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    version = importlib.metadata.version("iree-base-compiler")
    digest.update(repr((cpu, version, IREE_FLAGS, problem.dims)).encode())
    result = cache_folder("iree") / f"{problem.path.stem}-{digest.hexdigest()[:12]}.vmfb"
    log = result.with_suffix(".log")
    if not result.exists() and not log.exists():
        with tempfile.TemporaryDirectory(dir=result.parent) as folder:
            write_for_iree(problem, Path(folder) / "model.onnx")
            tools = Path(sys.executable).parent
            commands: list[list[str | Path]] = [
                [tools / "iree-import-onnx", "model.onnx", "--opset-version=17", "-o=model.mlir"],
                [tools / "iree-compile", "model.mlir", *IREE_FLAGS, "-o=model.vmfb"],
            ]
            try:
                for command in commands:
                    subprocess.run(
                        command,
                        cwd=folder,
                        check=True,
                        capture_output=True,
                        timeout=IREE_PATIENCE_SECONDS,
                    )
                (Path(folder) / "model.vmfb").replace(result)
            except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
                log.write_bytes(f"{error}\n".encode() + (error.stderr or b"")[:20000])
    if not result.exists():
        raise Refusal("cannot compile it")
    return result


def iree_cpu(problem: Problem) -> Contender:
    from iree import runtime

    path = compile_for_iree(problem)
    runtime.flags.parse_flags(f"--task_topology_group_count={problem.threads}")
    # A driver reads the flag when it is made, so the cached one will not do.
    driver = runtime._binding.create_hal_driver(
        "local-task" if problem.threads > 1 else "local-sync"
    )
    device = driver.create_default_device()
    config = runtime.Config(device=device)
    module = runtime.VmModule.mmap(config.vm_instance, str(path))
    function = runtime.load_vm_module(module, config)["main"]
    inputs = [runtime.asdevicearray(device, array) for array in problem.inputs.values()]

    def get_results() -> list[np.ndarray]:
        results = function(*inputs)
        return [np.array(r) for r in (results if isinstance(results, tuple) else [results])]

    return Contender(lambda: function(*inputs), get_results)


PEERS: dict[str, Callable[[Problem], Contender]] = {
    "ORT": contenders.onnx_runtime,
    "OpenVINO": openvino,
    "IREE": iree_cpu,
}
