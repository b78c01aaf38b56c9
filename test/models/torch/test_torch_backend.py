"""torch.compile(backend="tenon") against eager PyTorch."""

import copy
import subprocess

import pytest
import torch
from pt2_support import assert_close, clone
from python_support import tenon
from torch import nn


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    torch.manual_seed(0)
    torch.compiler.reset()
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path))
    return tmp_path


def make_network():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)),
    )


def test_training_and_then_evaluation_follow_eager_pytorch():
    eager = make_network()
    twin = copy.deepcopy(eager)
    compiled = torch.compile(twin, backend="tenon")
    batches = [(torch.randn(size, 2, 6, 6), torch.randint(3, (size,))) for size in (4, 4, 6, 3)]
    for network in eager, compiled:
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for images, classes in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), classes).backward()
            optimizer.step()
    assert_close([*twin.state_dict().values()], [*eager.state_dict().values()])
    with torch.no_grad():
        assert_close(compiled.eval()(batches[0][0]), eager.eval()(batches[0][0]))


def test_a_second_compilation_comes_from_the_disk(cache, monkeypatch):
    x = torch.randn(3, 4)
    with torch.no_grad():
        torch.compile(nn.Linear(4, 2), backend="tenon")(x)
        (library,) = cache.iterdir()
        torch.compiler.reset()
        layer = nn.Linear(4, 2)
        with monkeypatch.context() as patch:
            patch.delattr(subprocess, "run")
            assert_close(torch.compile(layer, backend="tenon")(x), layer(x))
        torch.compiler.reset()
        library.unlink()
        library.write_bytes(b"damaged")
        assert_close(torch.compile(layer, backend="tenon")(x), layer(x))


@pytest.mark.parametrize("freezing", [False, True])
def test_a_changed_weight_is_seen(freezing):
    network, x = make_network().eval(), torch.randn(2, 2, 5, 5)
    compiled = torch.compile(network, backend="tenon", options={"freezing": freezing})
    with torch.no_grad():
        for _ in range(2):
            assert_close(compiled(x), network(x))
            network.load_state_dict(make_network().state_dict())
        if not freezing:
            network[0].weight.data.neg_()
            assert_close(compiled(x), network(x))


def test_views_and_writes_outlive_a_graph_break():
    def function(x, counts, step):
        row, y = x[0], (x * step).T
        column = y[:, 1]
        counts += 1
        channels_last = x[None, None].repeat(2, 3, 1, 1).to(memory_format=torch.channels_last) + 1
        torch._dynamo.graph_break()
        row.zero_()
        column += counts[0]
        return y, channels_last.permute(0, 2, 3, 1).view(-1), x.shape[1] * 2

    compiled = torch.compile(function, backend="tenon")
    for width, step in [(4, 2), (5, 3), (6, 4)]:
        ours = [torch.randn(3, width), torch.zeros(2), step]
        theirs = clone(ours)
        assert_close([compiled(*ours), ours], [function(*theirs), theirs])


def test_a_write_to_an_input_that_overlaps_another():
    def function(a, b):
        a += 1
        return b * 2

    x = torch.zeros(4)
    assert torch.compile(function, backend="tenon")(x[:3], x[1:]).tolist() == [2, 2, 0]


def test_manual_seed_decides_dropout():
    compiled, x = torch.compile(nn.Dropout(), backend="tenon"), torch.ones(200)
    draws = [(torch.manual_seed(seed), compiled(x), compiled(x))[1:] for seed in (1, 1, 2)]
    assert torch.equal(draws[0][0], draws[1][0]) and torch.equal(draws[0][1], draws[1][1])
    assert not torch.equal(*draws[0]) and not torch.equal(draws[0][0], draws[2][0])


def test_an_error_of_the_compiler_names_its_cause():
    with pytest.raises(tenon.CompileError, match="linalg_eig"):
        torch.compile(lambda x: torch.linalg.eig(x)[0], backend="tenon")(torch.eye(2))
