"""The conformance cases that ship with the onnx package, through compiled code."""

import re
from pathlib import Path

import onnx
import pytest
from node_cases import find_node_cases
from support import tenon

FOLDERS = [find_node_cases(), Path(onnx.__file__).parent / "backend" / "test" / "data" / "simple"]
CASES = {
    f"{folder.name}/{case.name}": case for folder in FOLDERS for case in sorted(folder.iterdir())
}

# The reason that the tool must give, and the cases that fail for it. A case that matches and
# passes fails the test, so that this list can only shrink.
KNOWN_FAILURES = {
    r"element type string": r"equal_string.*|regex_full_match.*|str(ing_|norm).*"
    r"|ai_onnx_ml_label_encoder_.*",
    r"outside the model": r"image_decoder_.*",
    # These expect the very numbers that NumPy drew. calls/test_random.py tests the distributions.
    r"DIFFERS output": r"bernoulli.*|training_dropout(_default)?(_mask)?",
    # An operator that asks for the gradient of the graph around it. That is what --grad is for.
    r"\(Gradient\): this operator": r"gradient_of_.*",
    # The first counts taps past the padding, which ONNX Runtime and PyTorch do not. The second
    # expects log(1 + 3e-8), where an f32 sum is 1.
    r"DIFFERS": r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|sce_small_loss_float32_sum(_expanded)?",
}


def find_known_reason(case):
    name = case.partition("/test_")[2]
    return next((why for why, cases in KNOWN_FAILURES.items() if re.fullmatch(cases, name)), None)


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    model, reason = CASES[case] / "model.onnx", find_known_reason(case)
    process = tenon("check", model, "--data", CASES[case], status=1 if reason else 0)
    if reason:
        # `check` may stop at data that it cannot read, before it looks at the model.
        if not re.search(reason, process.stdout + process.stderr):
            assert re.search(reason, tenon("compile", model, "--emit", "import", status=1).stderr)
        pytest.xfail(reason)


def test_every_reason_has_a_case():
    assert {find_known_reason(case) for case in CASES} == {None, *KNOWN_FAILURES}
