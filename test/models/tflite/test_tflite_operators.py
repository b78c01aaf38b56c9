"""Every TFLite operator against LiteRT's reference kernels, on models that are built here."""

import re

import numpy as np
import pytest
from loaded_model import LoadedModel
from support import BUILD, execute, run_model
from tflite_cases import CASES
from tflite_control_cases import CONTROL_CASES
from tflite_custom_cases import CUSTOM_CASES
from tflite_quantized_cases import QUANTIZED_CASES
from tflite_support import Model, assert_matches, invoke, open_litert, prepare, run_litert

FLOAT_CASES = CASES | CONTROL_CASES | CUSTOM_CASES
ALL_CASES = {name: (build, 0) for name, build in FLOAT_CASES.items()} | QUANTIZED_CASES


def make(name):
    model = Model()
    ALL_CASES[name][0](model.main, np.random.default_rng(0))
    return model


@pytest.mark.parametrize("name", ALL_CASES)
def test_matches_litert(name, tmp_path):
    model = make(name)
    path, inputs = model.save(tmp_path), model.main.feeds
    expected = run_litert(path, inputs, model.kernels)
    names = [model.main.stored.tensors[index].name for index in model.main.stored.outputs]
    assert_matches(run_model(path, inputs, tmp_path), expected, 1e-5, ALL_CASES[name][1], names)


@pytest.mark.parametrize("name", ["variables", "recurrent", "recurrent_int8"])
def test_variables_last_from_call_to_call_until_a_reset(name, tmp_path):
    model = make(name)
    path, inputs = model.save(tmp_path), model.main.feeds
    compiled, interpreter = LoadedModel(path, tmp_path), open_litert(path)
    prepare(interpreter, inputs)
    calls = [invoke(interpreter, inputs) for _ in range(3)]
    assert not np.array_equal(calls[0][0], calls[1][0])
    for expected in calls:
        assert_matches(compiled(*inputs), expected, 1e-5, ALL_CASES[name][1])
    compiled.reset()
    assert_matches(compiled(*inputs), calls[0], 1e-5, ALL_CASES[name][1])


def test_every_row_of_the_tables_has_a_case():
    tables = execute(BUILD / "bin" / "tenon-operator-tables", "tflite").stdout
    rows = dict(re.findall(r"^\| ([\w.]+) \| (exact|one step|) ?\|", tables, re.M))

    def used_by(names):
        return {operator for name in names for operator in make(name).operator_names}

    def marked(*fidelities):
        return {name for name, fidelity in rows.items() if fidelity in fidelities}

    eight_bit = {name: steps for name, (_, steps) in QUANTIZED_CASES.items() if "int8" in name}
    assert set(rows) == used_by(ALL_CASES)
    assert marked("exact", "one step") - used_by(eight_bit) == set()
    assert marked("exact") - used_by(name for name in eight_bit if eight_bit[name] == 0) == set()
