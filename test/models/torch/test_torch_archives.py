"""Archives as they reach users: renamed, zipped again, too old, too new, or damaged."""

import io
import json
import zipfile

import numpy as np
import pytest
import torch
from support import run_model, tenon
from torch import nn


@pytest.fixture(scope="module")
def saved():
    """The bytes of an archive, an input, and its output."""
    torch.manual_seed(0)
    network, x = nn.Sequential(nn.Conv2d(2, 3, 2), nn.ReLU()), torch.randn(1, 2, 4, 4)
    network.to(memory_format=torch.channels_last)
    torch.export.save(torch.export.export(network, (x,)), file := io.BytesIO())
    return file.getvalue(), x.numpy(), network(x).detach().numpy()


def rewrite(path, original, edit=None, top="archive/"):
    """`edit` changes the dictionary of the entries, in which JSON is parsed."""
    with zipfile.ZipFile(io.BytesIO(original)) as source:
        entries = {name.split("/", 1)[1]: source.read(name) for name in source.namelist()}
    entries |= {name: json.loads(text) for name, text in entries.items() if name.endswith(".json")}
    if edit:
        edit(entries)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in entries.items():
            target.writestr(top + name, json.dumps(data) if isinstance(data, dict) else data)
    return path


def refuse(path):
    message = tenon("inspect", path, status=1).stderr
    assert message.startswith(f"error: {path}: ")
    return message


@pytest.mark.parametrize("top", ["", "Mój model/"])
def test_an_archive_that_was_zipped_again_runs(saved, tmp_path, top):
    original, x, y = saved
    (found,) = run_model(rewrite(tmp_path / "model.zip", original, top=top), [x], tmp_path)
    np.testing.assert_allclose(found, y, atol=1e-6)


def test_a_package_of_several_programs_needs_a_choice(tmp_path):
    from torch.export.pt2_archive._package import package_pt2

    x = torch.randn(3)
    layers = {"rectify": nn.ReLU(), "squash": nn.Tanh()}
    programs = {name: torch.export.export(layer, (x,)) for name, layer in layers.items()}
    package_pt2(str(path := tmp_path / "both.pt2"), exported_programs=programs)
    assert "rectify, squash; choose one with --signature" in refuse(path)
    (found,) = run_model(path, [x.numpy()], tmp_path, "--signature", "squash")
    np.testing.assert_allclose(found, x.tanh(), atol=1e-6)


MODEL, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
GRAPH = MODEL, "graph_module", "graph"
FILTER = WEIGHTS, "config", "0.weight"


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["archive_version"], "1", "has version 1, and this Tenon reads version 0"),
        ([MODEL, "schema_version", "major"], 9, "schema version 9, and this Tenon reads version 8"),
        (["serialized_exported_program.json"], "{}", "PyTorch 2.7 or earlier"),
        (["data/weights/model.pt"], "", "has pickled weights"),
        (["byteorder"], "big", "little-endian"),
        ([*FILTER, "use_pickle"], True, 'tensor "0.weight": it is pickled'),
        ([*FILTER, "path_name"], "../gone", "it has no"),
        ([*FILTER, "tensor_meta", "dtype"], 29, "float8"),
        ([*FILTER, "tensor_meta", "strides", 0, "as_int"], 2**62, "outside its storage"),
        ([*FILTER, "tensor_meta", "storage_offset", "as_int"], -1, "outside its storage"),
        ([*FILTER, "tensor_meta", "sizes", 0, "as_int"], -3, "shape is impossible"),
        (["data/weights/weight_0"], b"1234", "outside its storage"),
        (["data/weights/weight_0"], bytes(300 << 20), "unpacks to more than"),
        ([MODEL], "{", "damaged: in its JSON"),
        ([MODEL], "[" * 100_000, "nested too deeply"),
        ([*GRAPH, "nodes"], {}, '"nodes" is not a list'),
        ([*GRAPH, "nodes", 0, "inputs", 0, "arg"], {"as_hologram": 1}, "newer than this Tenon"),
        ([*GRAPH, "nodes", 0, "inputs", 0, "arg", "as_tensor", "name"], "x", "nothing defines"),
        ([*GRAPH, "nodes", 0, "inputs", 2, "name"], "novelty", '"novelty" is not supported'),
        (
            [*GRAPH, "nodes", 1, "target"],
            "torch.ops.aten.quantile.default",
            'lacks the argument "q"',
        ),
        ([*GRAPH, "tensor_values", "relu", "sizes", 1, "as_int"], 4, "the export took it to be 4"),
        ([MODEL, "guards_code"], ["moon.is_full()"], "assumes that moon.is_full()"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named(saved, tmp_path, place, value, cause):
    def edit(entries):
        for key in place[:-1]:
            entries = entries[key]
        entries[place[-1]] = value

    assert cause in refuse(rewrite(tmp_path / "model.pt2", saved[0], edit))


def test_a_cut_or_changed_file_is_refused(saved, tmp_path):
    original, path = saved[0], tmp_path / "model.pt2"
    path.write_bytes(original[: len(original) // 2])
    assert "damaged or cut short" in refuse(path)
    with zipfile.ZipFile(io.BytesIO(original)) as archive:
        at = original.index(archive.read("archive/data/weights/weight_0"))
    path.write_bytes(original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
    assert "has the wrong checksum" in refuse(path)


def test_a_pickled_model_is_sent_to_torch_export(tmp_path):
    torch.save(nn.ReLU(), path := tmp_path / "model.pt2")
    assert "torch.export.save()" in refuse(path)


def test_a_graph_file_is_not_written_without_the_buffers(tmp_path):
    program = torch.export.export(nn.BatchNorm1d(2), (torch.randn(3, 2),))
    torch.export.save(program, path := tmp_path / "model.pt2")
    message = tenon("convert", path, "-o", tmp_path / "model.tenon", status=1).stderr
    assert 'cannot hold "running_mean"' in message and not (tmp_path / "model.tenon").exists()
