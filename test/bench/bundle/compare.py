"""Times the models of this bundle beside PyTorch on the same GPU, after checking their results.

Needs NumPy, ml_dtypes, PyTorch, torchvision and transformers. Tensors stay on the GPU, and each
call is waited for. docs/gpu.md in Tenon's source has the method.
"""

import argparse
import json
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_models
from device_model import Device, DeviceError, DeviceModel, Step
from measure import Call, format_seconds, median_seconds, print_header, print_row

HERE = Path(__file__).resolve().parent
# Without CUDA the bundle still checks its results, which is how it is tested.
PLACE = "cuda" if torch.cuda.is_available() else "cpu"

Case = Mapping[str, Any]


@dataclass
class Contender:
    call: Call
    profile: Callable[[], list[Step]]


def make_inputs(case: Case) -> list[torch.Tensor]:
    torch.manual_seed(0)
    inputs = []
    for port in case["inputs"]:
        dtype = getattr(torch, port["dtype"])
        low, high = port["range"]
        numbers = torch.rand(port["shape"], device=PLACE) * (high - low) + low
        inputs.append(numbers.to(dtype))
    return inputs


def find_error(found: np.ndarray, expected: torch.Tensor) -> float:
    """Relative to the largest expected magnitude; NaN if anything is."""
    if found.shape != expected.shape:
        return math.inf
    difference = torch.from_numpy(found).to(PLACE).float() - expected.float()
    return float(difference.abs().max() / expected.abs().max())


def prepare(
    case: Case,
    backend: str,
    device: Device,
    inputs: Sequence[np.ndarray],
    expected: Sequence[torch.Tensor],
    stack: ExitStack,
) -> Contender:
    library, weights = (HERE / name for name in case["files"][backend])
    model = DeviceModel(device, library, weights)
    stack.callback(model.close)
    arguments = device.upload(inputs), device.upload(model.make_outputs(inputs))
    for tensors in arguments:
        stack.callback(device.free, tensors)
    model.call(*arguments)
    for found, wanted in zip(device.download(arguments[1]), expected, strict=True):
        tolerance = {torch.float32: 1e-4, torch.float16: 2e-3}.get(wanted.dtype, 0)
        if not (error := find_error(found, wanted)) <= tolerance:
            raise DeviceError(f"the result is off by {error:.2g} of its largest value")
    return Contender(lambda: model.call(*arguments), lambda: model.profile(*arguments))


def waited(call: Call) -> Call:
    return (lambda: (call(), torch.cuda.synchronize())) if PLACE == "cuda" else call


@contextmanager
def default_precision() -> Iterator[None]:
    """PyTorch lets convolutions round their operands to TF32 unless it is told not to."""
    torch.backends.cudnn.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = False


def capture(call: Call) -> Call | None:
    """The call as a CUDA graph, which shows PyTorch without its overhead on the host."""
    if PLACE != "cuda":
        return None
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            call()
    except RuntimeError:
        return None
    return waited(graph.replay)


def print_profile(title: str, profiles: Sequence[list[Step]]) -> None:
    print(f"\n{title}\n")
    print_header(["Step", "Time", "GFLOP/s", "GB/s"])
    for launches in zip(*profiles, strict=True):
        step, time = launches[0], max(statistics.median(s.duration_ns for s in launches), 1)
        rates = (f"{amount / time:.0f}" for amount in (step.flops, step.bytes))
        print_row([f"{step.index} {step.name.decode()}", format_seconds(time / 1e9), *rates])


class Benchmark:
    def __init__(self, devices: Mapping[str, Device], seconds: float):
        self.devices, self.seconds = devices, seconds
        self.failures: list[str] = []
        self.profiles: dict[str, list[list[Step]]] = {}

    def measure(self, case: Case) -> dict[str, float]:
        """Seconds a call. A backend that fails has no entry."""
        function, inputs = torch_models.build(case, PLACE), make_inputs(case)
        expected = function(*inputs)
        arrays = [tensor.cpu().numpy() for tensor in inputs]
        calls = {"eager": waited(lambda: function(*inputs))}
        if "graph" in case:
            size = sum(tensor.nbytes for tensor in [*inputs, *expected]) // 2
            source = torch.randint(256, (size,), dtype=torch.uint8, device=PLACE)
            target = torch.empty_like(source)
            calls["copy"] = waited(lambda: target.copy_(source))
            times = {"bytes": 2.0 * size}
        else:
            with default_precision():
                times = median_seconds({"tf32": calls["eager"]}, self.seconds)
            if replay := capture(lambda: function(*inputs)):
                calls["graph"] = replay
        with ExitStack() as stack:
            for backend, device in self.devices.items():
                try:
                    contender = prepare(case, backend, device, arrays, expected, stack)
                except DeviceError as error:
                    self.failures.append(f"{case['name']} on {backend}: {error}")
                    continue
                calls[backend] = contender.call
                self.profiles[f"{case['name']} on {backend}"] = [
                    contender.profile() for _ in range(9)
                ]
            return times | median_seconds(calls, self.seconds)

    def print_graphs(self, cases: Sequence[Case]) -> None:
        columns = [title for name in self.devices for title in (name, "of the copy's speed")]
        print_header(["Graph", "MB", "Copy", "PyTorch", *columns])
        for case in cases:
            times = self.measure(case)
            cells = [case["name"], f"{times['bytes'] / 1e6:.0f}"]
            cells += [format_seconds(times[name]) for name in ("copy", "eager")]
            for name in self.devices:
                time = times.get(name)
                cells += [format_seconds(time), f"{times['copy'] / time:.0%}"] if time else ["", ""]
            print_row(cells)

    def print_networks(self, cases: Sequence[Case]) -> None:
        peers = {"eager": "PyTorch, f32", "tf32": "with TF32", "graph": "f32 as a CUDA graph"}
        columns = [title for name in self.devices for title in (name, "vs PyTorch, f32")]
        print_header(["Network", *peers.values(), *columns])
        for case in cases:
            times = self.measure(case)
            cells = [case["name"], *(format_seconds(times[n]) if n in times else "" for n in peers)]
            for name in self.devices:
                time = times.get(name)
                cells += (
                    [format_seconds(time), f"{times['eager'] / time:.2f}x"] if time else [""] * 2
                )
            print_row(cells)


def main() -> None:
    manifest = json.loads((HERE / "manifest.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each engine and case")
    parser.add_argument("--profile", action="store_true", help="also print each kernel's time")
    options = parser.parse_args()

    if "webgpu" in manifest["backends"]:
        os.environ.setdefault("TENON_WEBGPU_LIBRARY", str(HERE / "libwgpu_native.so"))
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    where = torch.cuda.get_device_name() if PLACE == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {where}")
    devices, missing = {}, []
    for backend in manifest["backends"]:
        try:
            devices[backend] = Device(HERE / "libtenon.so", backend)
            print(f"{backend}: {devices[backend].description}")
        except DeviceError as error:
            missing.append(str(error))
    if PLACE != "cuda" or not all(device.is_gpu for device in devices.values()):
        print("Not everything runs on a GPU, so these are not GPU figures.")

    benchmark = Benchmark(devices, options.seconds)
    with torch.inference_mode():
        for is_graph, report in ((True, benchmark.print_graphs), (False, benchmark.print_networks)):
            if cases := [case for case in manifest["cases"] if ("graph" in case) == is_graph]:
                print()
                report(cases)
    if options.profile:
        for title, profiles in benchmark.profiles.items():
            print_profile(title, profiles)
    sys.exit("\n".join(missing + benchmark.failures) or 0)


if __name__ == "__main__":
    main()
