"""Runs the samples of PyTorch's own operator tests, OpInfo, through torch.export and Tenon.

Many samples go into one program. `prepare` saves it in a folder, as exported and after
run_decompositions(), with what PyTorch computes for each form; `check` needs only that folder.
"""

import contextlib
import copy
import dataclasses
import functools
import io
import logging
import pickle
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from support import TOOL
from torch.testing._comparison import default_tolerances
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

Tensors = list[torch.Tensor]

FORMS = ("exported", "decomposed")
WIDER = {torch.complex64: torch.complex128} | dict.fromkeys(
    [torch.float16, torch.bfloat16, torch.float32], torch.float64
)
# The tolerances that PyTorch allows its own compiler on these samples, where not the default.
FOR_COMPILERS = dict.fromkeys(["float32", "complex64"], (1.3e-5, 1.5e-5))
# The signs of these entries' vectors are arbitrary, so OpInfo's own function takes them out.
HAS_FREE_SIGNS = {"svd", "linalg.svd", "linalg.eigh"}
# PyTorch gives a gradient to the elements that are overwritten.
HAS_WRONG_GRADIENT = {"as_strided_scatter"}


@functools.cache
def list_entries() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {entry.full_name: entry for entry in op_db}


def choose_type(entry: Any) -> torch.dtype | None:
    """f32 where the entry takes it; None if it does not run on a CPU."""
    types = (torch.float32, torch.int64, torch.complex64)
    return next((dtype for dtype in types if dtype in entry.supported_dtypes("cpu")), None)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """A failed export prints its graph, and samples provoke warnings."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


class WatchGenerator(TorchDispatchMode):
    has_drawn = False

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        may_draw = torch.Tag.nondeterministic_seeded in function.tags
        before = torch.get_rng_state() if may_draw else None
        result = function(*args, **(kwargs or {}))
        self.has_drawn |= may_draw and not torch.equal(before, torch.get_rng_state())
        return result


class Call:
    """One sample, as a function of its tensors. Those that it overwrites are results too."""

    def __init__(self, entry: Any, sample: Any, position: int) -> None:
        self.entry, self.sample, self.label = entry, sample, f"{entry.full_name}[{position}]"
        self.leaves, self.layout = pytree.tree_flatten(
            ([sample.input, *sample.args], sample.kwargs), lambda x: isinstance(x, torch.Size)
        )
        self.tensors = [leaf for leaf in self.leaves if torch.is_tensor(leaf)]
        self.written: list[int] = []
        self.is_random = entry.has_nondeterministic_output

    def try_out(self) -> None:
        trial = [copy.deepcopy(tensor.detach()) for tensor in self.tensors]
        with WatchGenerator() as watch:
            self.count = len(self(trial))
        self.is_random |= watch.has_drawn
        self.written = [
            position
            for position, (after, before) in enumerate(zip(trial, self.tensors, strict=True))
            if after.shape != before.shape or not torch.allclose(after, before, 0, 0, True)
        ]
        self.count += len(self.written)

    def __call__(self, tensors: Tensors) -> list[Any]:
        tensors = [x.clone() if at in self.written else x for at, x in enumerate(tensors)]
        rest = iter(tensors)
        leaves = [next(rest) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.layout)
        results = self.entry.op(*args, **kwargs)
        if self.entry.full_name in HAS_FREE_SIGNS:
            results = self.sample.output_process_fn_grad(results)
        results = [leaf for leaf in pytree.tree_leaves(results) if leaf is not None]
        return results + [tensors[position] for position in self.written]


def list_calls(entry: Any, dtype: torch.dtype, limit: int) -> list[Call]:
    """At most `limit` samples, drawn from all, less those that PyTorch itself fails on."""
    from torch.testing._internal.common_utils import set_rng_seed

    has_gradients = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    has_gradients &= dtype.is_floating_point or dtype.is_complex
    has_gradients &= entry.full_name not in HAS_WRONG_GRADIENT
    calls = []
    set_rng_seed(0)
    with quietly():
        samples = list(entry.sample_inputs("cpu", dtype, requires_grad=has_gradients))
        for position in sorted(np.random.default_rng(0).permutation(len(samples))[:limit]):
            call = Call(entry, samples[position], position)
            with contextlib.suppress(Exception):
                call.try_out()
                calls.append(call)
    return calls


class Program(torch.nn.Module):
    """Takes the tensors that get gradients as `x`, and the others as `c`."""

    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = calls

    def list_inputs(self) -> tuple[Tensors, ...]:
        tensors = [tensor for call in self.calls for tensor in call.tensors]
        return tuple(
            [copy.deepcopy(t.detach()) for t in tensors if t.requires_grad == wanted]
            for wanted in (True, False)
        )

    def forward(self, x: Tensors, c: Tensors) -> list[Any]:
        sources = {True: iter(x), False: iter(c)}
        return [
            result
            for call in self.calls
            for result in call([next(sources[t.requires_grad]) for t in call.tensors])
        ]


@dataclasses.dataclass
class Expected:
    label: str
    value: np.ndarray
    tolerance: tuple[float, float] | None
    """Relative and absolute. None for numbers that are random or undefined."""
    exact: np.ndarray | None
    """The same, computed in f64."""

    def is_gradient(self) -> bool:
        return "gradient" in self.label.rpartition(",")[2]


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    tensor = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def evaluate(
    function: Any, x: Tensors, c: Tensors, cotangents: Tensors | None = None
) -> tuple[Tensors, Tensors, Tensors]:
    """Outputs, their cotangents, and the gradients of `x` if PyTorch has them."""
    x = [tensor.requires_grad_() for tensor in x]
    outputs = [y if torch.is_tensor(y) else torch.tensor(np.asarray(y)) for y in function(x, c)]
    generator = torch.Generator().manual_seed(0)
    cotangents = cotangents or [
        torch.randn(y.shape, generator=generator, dtype=y.dtype) * y.requires_grad
        for y in filter(is_inexact, outputs)
    ]
    seeded = zip(filter(is_inexact, outputs), cotangents, strict=True)
    pairs = [(y, cotangent.to(y.dtype)) for y, cotangent in seeded if y.requires_grad]
    try:
        ends, seeds = zip(*pairs, strict=True)
        gradients = torch.autograd.grad(ends, x, seeds, materialize_grads=True)
    except (RuntimeError, ValueError):
        gradients = []
    return outputs, cotangents, [gradient.to_dense() for gradient in gradients]


def record(program: Program, function: Any, form: str) -> dict[str, Any]:
    """The inputs and cotangents of a form, and what it must give for them."""
    x, c = program.list_inputs()
    outputs, cotangents, gradients = evaluate(function, x, c)
    exact: list[np.ndarray | None] = [None] * (len(outputs) + len(gradients))
    with contextlib.suppress(Exception):  # not every operator has f64
        x, c = pytree.tree_map(lambda t: t.to(WIDER.get(t.dtype, t.dtype)), program.list_inputs())
        wide_outputs, _, wide_gradients = evaluate(program, x, c, cotangents)
        exact[: len(outputs) + len(wide_gradients)] = map(to_numpy, wide_outputs + wide_gradients)
    owners = [(call, f"result {n}") for call in program.calls for n in range(call.count)]
    owners += [
        (call, f"gradient {n}")
        for call in program.calls
        for n, tensor in enumerate(call.tensors)
        if tensor.requires_grad
    ]
    expected = [
        Expected(
            f"{call.label}, {what}",
            to_numpy(tensor),
            None if call.is_random else default_tolerances(tensor),
            precise,
        )
        for (call, what), tensor, precise in zip(owners, outputs + gradients, exact, strict=False)
    ]
    x, c = program.list_inputs()
    return {
        "form": form,
        "inputs": [to_numpy(tensor) for tensor in x + c],
        "cotangents": [to_numpy(tensor) for tensor in cotangents] if gradients else None,
        "expected": expected,
    }


def list_targets(exported: Any) -> list[str]:
    return [str(node.target) for node in exported.graph.nodes]


def save_forms(calls: list[Call], folder: Path, forms: Sequence[str]) -> None:
    program = Program(calls)
    exported = torch.export.export(program, program.list_inputs())
    records: dict[str, Any] = {}
    for form in forms:
        saved, function = exported, program
        if form == "decomposed":
            # A decomposition has its own rounding and kinks, so it is its own reference.
            saved = exported.run_decompositions()
            function = saved.module(check_guards=False)
            if "exported" in records and list_targets(saved) == list_targets(exported):
                records[form] = records["exported"]
                continue
        saved.example_inputs = None
        torch.export.save(saved, folder / f"{form}.pt2")
        records[form] = record(program, function, form)
    for form, content in records.items():
        (folder / f"{form}.pickle").write_bytes(pickle.dumps(content))


def prepare(calls: list[Call], folder: Path) -> None:
    """Leaves out the calls that PyTorch cannot export, and gives a form no file if that is all."""

    def succeeds(chosen: list[Call], forms: Sequence[str]) -> bool:
        try:
            with quietly():
                save_forms(chosen, folder, forms)
        except Exception as error:
            (folder / "error").write_text(repr(error)[:200])
            return False
        return True

    folder.mkdir(parents=True, exist_ok=True)
    if calls and not succeeds(calls, FORMS):
        for form in FORMS:
            if len(calls) > 1 and succeeds(calls, [form]):
                continue
            calls = [call for call in calls if succeeds([call], [form])]
            if len(calls) > 1:
                succeeds(calls, [form])


def find_mismatch(actual: np.ndarray, expected: Expected) -> str | None:
    """Where cancellation leaves PyTorch's own result further from the exact one than its
    tolerance allows, ours may be up to four times as far."""
    wanted = expected.value
    if actual.dtype.kind == "V":
        actual = actual.view(ml_dtypes.bfloat16)
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        return f"{actual.dtype}{actual.shape} instead of {wanted.dtype}{wanted.shape}"
    if expected.tolerance is None:
        return None
    relative, absolute = FOR_COMPILERS.get(wanted.dtype.name, expected.tolerance)
    is_right = actual == wanted
    if relative:
        actual, wanted = actual.astype(np.complex128), wanted.astype(np.complex128)
        is_right = np.isclose(actual, wanted, relative, absolute, equal_nan=True)
        if expected.exact is not None and expected.exact.shape == wanted.shape:
            errors = abs(wanted - expected.exact)
            noise = errors[np.isfinite(errors) & (errors < 1e-2 * abs(wanted).max(initial=0))]
            slack = absolute + 4 * noise.max(initial=0)
            is_right |= np.isclose(actual, expected.exact, relative, slack)
    if np.all(is_right):
        return None
    at = tuple(np.argwhere(~is_right)[0].tolist())
    ours, theirs = np.real_if_close(actual[at]), np.real_if_close(wanted[at])
    return f"{np.sum(~is_right)} of {actual.size} differ; at {at} is {ours} instead of {theirs}"


def count_samples(folder: Path, form: str) -> list[int]:
    """How many samples a form has in all, with values to compare, and with gradients to compare."""
    expected = pickle.loads((folder / f"{form}.pickle").read_bytes())["expected"]
    compared = [each for each in expected if each.tolerance is not None]
    groups = expected, compared, filter(Expected.is_gradient, compared)
    return [len({each.label.rpartition(",")[0] for each in group}) for group in groups]


def check(folder: Path, form: str) -> tuple[str, str]:
    """Gives "unexportable", "refused", "wrong" or "passed", and the reason."""
    if not (folder / f"{form}.pickle").exists():
        error = folder / "error"
        return "unexportable", error.read_text() if error.exists() else "no sample runs in PyTorch"
    content = pickle.loads((folder / f"{form}.pickle").read_bytes())
    scratch = folder / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    command = [TOOL, "run", folder / f"{content['form']}.pt2", "--output-dir", scratch]
    for flag, arrays in ("input", content["inputs"]), ("cotangent", content["cotangents"] or []):
        for position, array in enumerate(arrays):
            np.save(scratch / f"{flag}_{position}.npy", array)
            command += [f"--{flag}", scratch / f"{flag}_{position}.npy"]
    if content["cotangents"]:
        command += ["--grad", "x_*", "--complex-grad", "torch"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        # Only what names the operator at fault counts as a refusal.
        refusal = re.search(r'(node|input) "\w+".*', process.stderr)
        if process.returncode == 1 and refusal:
            return "refused", refusal[0]
        return "wrong", f"status {process.returncode}: {process.stderr[:500]}"
    # An input that a norm may write gives one more output, even where its value has stayed.
    gradients = sum(map(Expected.is_gradient, content["expected"]))
    files = [scratch / f"output_{n}.npy" for n in range(len(content["expected"]) - gradients)]
    files += [scratch / f"grad_{n}.npy" for n in range(gradients)]
    if not all(map(Path.exists, files)):
        return "wrong", "some results are missing"
    with np.errstate(all="ignore"):
        faults = [
            f"{expected.label}: {fault}"
            for file, expected in zip(files, content["expected"], strict=True)
            if (fault := find_mismatch(np.load(file), expected))
        ]
    shutil.rmtree(scratch)
    return ("wrong", "\n".join(faults)) if faults else ("passed", "")
