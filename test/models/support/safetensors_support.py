"""Safetensors files by NumPy and the format's description, for tests that check Tenon's own."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {
    "BOOL": np.dtype(np.bool_),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "C64": np.dtype(np.complex64),
    **{f"F{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{k.upper()}{8 * size}": np.dtype(f"{k}{size}") for k in "iu" for size in (1, 2, 4, 8)},
}


def pack(header: object, data: bytes = b"") -> bytes:
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def write_safetensors(path: Path, tensors: Mapping[str, np.ndarray]) -> Path:
    """Nothing is aligned, which the format allows."""
    names, header, data = {dtype: name for name, dtype in TYPES.items()}, {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    path.write_bytes(pack(header, data))
    return path


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    contents = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header, data = json.loads(contents[8:start]), contents[start:]
    assert header.pop("__metadata__") == {"format": "pt"}
    tensors, end = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, (first, last) = TYPES[entry["dtype"]], entry["data_offsets"]
        assert first == end
        assert (start + first) % dtype.itemsize == 0
        tensors[name] = np.frombuffer(data[first:last], dtype).reshape(entry["shape"]).copy()
        end = last
    assert end == len(data)
    return tensors
