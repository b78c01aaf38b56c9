"""A part of `./dev torch-suite`: samples of OpInfo for each family, and the tables themselves."""

import re

import op_info
import pytest
import torch
from support import BUILD, SOURCE, execute
from torch_suite_shares import is_known_failure

MARKER = "<!-- The rest is the output of build/bin/tenon-operator-tables pytorch. -->\n"

# The entries of one line share a program.
CASES = {
    "float32": {
        "arithmetic": "add rsub div.floor_rounding remainder pow lerp addcdiv xlogy fmax frexp",
        "choices": "where masked_fill clamp nan_to_num isclose isin signbit round.decimals_3",
        "activations": "F.gelu F.prelu F.glu F.softplus F.hardtanh F.logsigmoid log_softmax",
        "special": "erfc erfinv lgamma digamma logit special.i1e",
        "reductions": "nansum amax max.reduction_with_dim std_mean linalg.vector_norm logsumexp",
        "scans": "cumprod cummax logcumsumexp diff gradient",
        "ordering": "sort median quantile searchsorted repeat_interleave",
        "selection": "nonzero argwhere unique_consecutive",
        "products": "matmul baddbmm F.linear einsum tensordot kron cdist F.pdist",
        "linalg": "linalg.solve linalg.cholesky linalg.householder_product",
        "spectra": "fft.rfft2 fft.irfft fft.hfft stft",
        "sources": "arange linspace eye new_full randint signal.windows.hann",
        "views": "as_strided unfold diagonal_scatter tensor_split movedim",
        "joins": "cat tile roll F.pad.reflect F.pad.circular diag_embed F.pixel_shuffle",
        "indexing": "__getitem__ index_put gather scatter_reduce.amax index_add masked_scatter",
    },
    "int32": {"mixed": "div.floor_rounding remainder true_divide bitwise_left_shift gcd sum msort"},
    "uint8": {"mixed": "sub clamp_max cumsum max.reduction_with_dim any scatter_reduce.mean"},
    "bool": {"mixed": "add logical_xor where amax sum tril cat"},
    "float16": {"mixed": "mul addcmul F.silu softmax var addmm"},
    "bfloat16": {"mixed": "add rsqrt F.gelu mean F.linear index_select"},
    "complex64": {"mixed": "mul abs sgn vdot fft.ifft"},
}
DECOMPOSED = {"choices", "activations", "reductions", "sources", "joins", "linalg"}


def prepare(names, dtype, folder, forms):
    entries = [op_info.list_entries()[name.replace("F.", "nn.functional.")] for name in names]
    calls = [op_info.list_calls(entry, getattr(torch, dtype), limit=3) for entry in entries]
    assert all(calls)
    op_info.save_forms([call for group in calls for call in group], folder, forms)


@pytest.mark.parametrize(("dtype", "case"), [(d, case) for d in CASES for case in CASES[d]])
def test_samples(dtype, case, tmp_path):
    forms = op_info.FORMS[: 1 + (case in DECOMPOSED)]
    prepare(CASES[dtype][case].split(), dtype, tmp_path, forms)
    for form in forms:
        assert op_info.check(tmp_path, form) == ("passed", "")


@pytest.mark.parametrize("name", ["linalg.eigvals", "special.airy_ai"])
def test_known_failure_is_a_refusal(name, tmp_path):
    assert is_known_failure(name, "exported")
    prepare([name], "float32", tmp_path, ["exported"])
    outcome, reason = op_info.check(tmp_path, "exported")
    assert outcome == "refused"
    assert "this operator is not supported" in reason


@pytest.fixture(scope="module")
def tables():
    return execute(BUILD / "bin" / "tenon-operator-tables", "pytorch").stdout


@pytest.fixture(scope="module")
def rows(tables):
    return re.findall(r"`([\w.]+)`", "".join(re.findall(r"^`.*", tables, re.M)))


def test_every_core_operator_has_a_row(rows):
    core = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::")
        and torch.Tag.core in torch._C._get_operation_overload(schema.name, schema.overload_name)[2]
    }
    assert len(core) > 150
    assert {name for name in core if name.removesuffix("_") not in rows} == set()


def test_every_row_is_an_operator_of_pytorch_and_is_there_once(rows):
    assert len(rows) == len(set(rows))
    for row in rows:
        space, _, name = row.rpartition(".")
        if space in ("", "prims"):
            operators = getattr(torch.ops, space or "aten")
            assert hasattr(operators, name) or hasattr(operators, f"{name}_"), row


def test_manual_is_current(tables):
    page = (SOURCE / "docs" / "operators-pytorch.md").read_text()
    assert page.partition(MARKER)[2] == tables, f"replace what follows {MARKER}"
