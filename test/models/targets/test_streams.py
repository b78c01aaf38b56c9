"""Quantized networks on microcontrollers, bit for bit against LiteRT's reference kernels."""

import re

import numpy as np
import pytest
from machines import MACHINES, on_machines
from onnx_support import assert_same
from support import inspect, list_seeds, run_model, tenon
from tflite_support import Quantized, run_litert
from tiny_networks import TINY_NETWORKS, Network, make_mobilenet, make_random_network

CORES = ["cortex-m0", "cortex-m4", "cortex-m55"]
M4 = MACHINES["cortex-m4"].flags


def check(machine, model, folder, *flags):
    path, graph = model.save(folder), model.main
    expected = run_litert(path, graph.feeds)
    names = [graph.stored.tensors[index].name for index in graph.stored.inputs]
    inputs = dict(zip(names, graph.feeds, strict=True))
    assert_same(machine.run(path, inputs, expected, folder, "--verify-each", *flags), expected)
    return expected


@on_machines(*CORES)
@pytest.mark.parametrize("seed", list_seeds(14))
def test_a_random_network(machine, seed, tmp_path):
    check(machine, make_random_network(seed), tmp_path)
