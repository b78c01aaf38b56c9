"""An index out of range is blamed on the node that has it, whatever fusion makes of that node."""

import numpy as np
import pytest
from support import inspect, node, tenon, write_graph


def look_up(folder, tables, ids):
    """The error of a sum of lookups, as in a transformer's embeddings."""
    inputs = {f"{name}_ids": ("i32", [4]) for name in tables}
    constants = [{"name": f"{name}_table", "type": "f32", "values": [1, 2, 3]} for name in tables]
    nodes = [node("take", f"{name}_table {name}_ids", name, axis=0) for name in tables]
    total = tables[0]
    for name in tables[1:]:
        nodes.append(node("add", [total, name], [total := f"with_{name}"]))
    model = write_graph(folder / "model.json", inputs, nodes, [total], constants)
    assert len(inspect(model)["steps"]) == 1
    files = [folder / f"{name}.npy" for name in tables]
    for file, index in zip(files, ids, strict=True):
        np.save(file, np.int32([0, index, 1, 2]))
    return tenon("run", model, "--input", *files, "--output-dir", folder, status=1).stderr


@pytest.mark.parametrize("ids", [[7, 0], [0, 7]])
def test_each_lookup_of_a_kernel_is_named(ids, tmp_path):
    error = look_up(tmp_path, ["word", "place"], ids)
    assert 'node "word" (take) or node "place" (take): index 7 is out of range' in error


def test_many_lookups_leave_room_for_the_cause(tmp_path):
    error = look_up(tmp_path, list("abcde"), [0, 0, 0, 0, -9])
    assert 'node "c" (take) or another: index -9 is out of range' in error
