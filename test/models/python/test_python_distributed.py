"""A compiled layer under DistributedDataParallel. This file is also the processes' program."""

import importlib
import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import torch
from python_support import parse, tenon

importlib.import_module("tenon.torch")

PROCESSES, STEPS = 2, 5


def train(network, share):
    """Gives the weights, after steps that each add up the gradients of two batches."""
    numbers = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        network.zero_grad()
        for _ in range(2):
            x, y = torch.randn(8, 3, generator=numbers), torch.randn(8, 2, generator=numbers)
            torch.nn.functional.mse_loss(network(x[share]), y[share]).backward()
        with torch.no_grad():  # An optimizer takes seconds to import.
            for weight in network.parameters():
                weight -= 0.1 * weight.grad
    return [weight.detach() for weight in network.parameters()]


def build(library, seed):
    torch.manual_seed(seed)
    layer = tenon.torch.Module(tenon.load(library, threads=1))
    with torch.no_grad():
        layer.w += seed
    return torch.nn.Sequential(torch.nn.Linear(3, 4), layer)


def work(rank, folder):
    torch.distributed.init_process_group(
        "gloo",
        store=torch.distributed.FileStore(f"{folder}/store", PROCESSES),
        rank=rank,
        world_size=PROCESSES,
        timeout=timedelta(minutes=5),
    )
    # The processes start with different weights, and must all get those of the first.
    network = torch.nn.parallel.DistributedDataParallel(build(f"{folder}/layer.so", seed=rank))
    torch.save(train(network, slice(rank, None, PROCESSES)), f"{folder}/weights{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_follow_one(tmp_path):
    graph = "g (float[n, 4] x) => (y) { h = MatMul (x, w) t = Tanh (h) y = Add (t, b) }"
    w = np.random.default_rng(0).standard_normal((4, 2), np.float32)
    library = tmp_path / "layer.so"
    tenon.compile(parse(graph, w=w, b=w[0]), grad=["x", "@weights"], library=library)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True)

    expected = train(build(library, seed=0), slice(None))
    assert not torch.allclose(expected[2], torch.tensor(w))
    for rank in range(PROCESSES):
        torch.testing.assert_close(torch.load(tmp_path / f"weights{rank}.pt"), expected)


if __name__ == "__main__":
    # The processes are forked from this one, so that the slow imports happen once.
    importlib.import_module("torch._dynamo")
    torch.multiprocessing.start_processes(work, sys.argv[1:], PROCESSES, start_method="fork")
