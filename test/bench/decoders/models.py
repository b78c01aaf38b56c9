"""Language models in the form that GenAI's builder writes, and the same weights for llama.cpp."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import onnx
import pretrained
from gguf import GGMLQuantizationType as Format

CONTEXT = 4096
BLOCK = 32
HEAD = "lm_head"


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    vocabulary: int
    rotary_base: float
    epsilon: float

    @property
    def depth(self) -> int:
        return self.width // self.heads


SMOLLM2 = Shape("llama", 30, 576, 1536, 9, 3, 49152, 1e5, 1e-5)
# Qwen2.5-1.5B with 16 of its 28 layers, which makes 982 million weights.
QWEN2 = Shape("qwen2", 16, 1536, 8960, 12, 2, 151936, 1e6, 1e-6)


@dataclass(frozen=True)
class Model:
    shape: Shape
    folder: Path
    gguf: Path

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"


def fetch(name: str, write: Callable[[Path], None]) -> Path:
    """A file or a folder in the cache of models, which is never there in part."""
    path = pretrained.cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder) / name)
            (Path(folder) / name).rename(path)
    return path


class RandomDecoder:
    """Builds Qwen2's graph with the builder's operators and names, and random weights."""

    def __init__(self, shape: Shape):
        self.shape = shape
        self.random = np.random.default_rng(0)
        self.weights: dict[str, np.ndarray] = {}
        self.lines: list[str] = []

    def add_weight(self, name: str, value: np.ndarray) -> str:
        self.weights[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
        return f'"{name}"'

    def add_matrix(self, name: str, rows: int, columns: int) -> tuple[str, str]:
        """Scales have either sign, so that weights have no mean, and are exact in f16."""
        blocks = (rows, columns // BLOCK)
        codes = self.random.integers(0, 256, (*blocks, BLOCK // 2), np.uint8)
        scales = self.random.standard_normal(blocks, np.float32) / (5 * columns**0.5)
        return (
            self.add_weight(f"{name}.MatMul.weight_Q4", codes),
            self.add_weight(f"{name}.MatMul.weight_scales", scales.astype(np.float16)),
        )

    def multiply(self, result: str, value: str, codes: str, scales: str) -> None:
        rows, blocks, _ = self.weights[codes.strip('"')].shape
        self.lines.append(f"""{result} = com.microsoft.MatMulNBits <K = {blocks * BLOCK},
            N = {rows}, bits = 4, block_size = {BLOCK}, accuracy_level = 4>
            ({value}, {codes}, {scales})""")

    def normalize(self, name: str, result: str, stream: str, update: str | None) -> str:
        """Gives the residual stream with `update` added."""
        weight = self.add_weight(f"{name}.weight", self.random.uniform(0.8, 1.2, self.shape.width))
        operator = f"SimplifiedLayerNormalization <epsilon = {self.shape.epsilon:.9f}>"
        if update is None:
            self.lines.append(f"{result} = {operator} ({stream}, {weight})")
            return stream
        self.lines.append(
            f'{result}, "", "", {result}_sum = com.microsoft.Skip{operator}'
            f" ({stream}, {update}, {weight})"
        )
        return f"{result}_sum"

    def add_layer(self, n: int, stream: str, update: str | None) -> tuple[str, str]:
        shape, layer = self.shape, f"model.layers.{n}"

        def project(result: str, value: str, name: str, rows: int, columns: int) -> None:
            self.multiply(result, value, *self.add_matrix(f"{layer}.{name}_proj", rows, columns))

        stream = self.normalize(f"{layer}.input_layernorm", f"x{n}", stream, update)
        joined = (shape.heads + 2 * shape.key_heads) * shape.depth
        project(f"qkv{n}", f"x{n}", "attn.qkv", joined, shape.width)
        bias = self.add_weight(
            f"{layer}.attn.qkv_proj.Add.bias", self.random.normal(0, 0.2, joined)
        )
        self.lines.append(f"""biased{n} = Add (qkv{n}, {bias})
            found{n}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
              <num_heads = {shape.heads}, kv_num_heads = {shape.key_heads}, do_rotary = 1>
              (biased{n}, "", "", "past_key_values.{n}.key", "past_key_values.{n}.value",
               last, total, cos_cache, sin_cache)""")
        project(f"o{n}", f"found{n}", "attn.o", shape.width, shape.width)
        stream = self.normalize(f"{layer}.post_attention_layernorm", f"y{n}", stream, f"o{n}")
        for name in "gate", "up":
            project(f"{name}{n}", f"y{n}", f"mlp.{name}", shape.inner_width, shape.width)
        self.lines.append(f"""sigmoid{n} = Sigmoid (gate{n})
            silu{n} = Mul (gate{n}, sigmoid{n})
            gated{n} = Mul (silu{n}, up{n})""")
        project(f"down{n}", f"gated{n}", "mlp.down", shape.width, shape.inner_width)
        return stream, f"down{n}"

    def declare_caches(self, name: str, length: str) -> str:
        extents = f"batch_size, {self.shape.key_heads}, {length}_sequence_length, kv_cache_dim"
        layers, parts = range(self.shape.layers), ["key", "value"]
        return ", ".join(f'float[{extents}] "{name}.{n}.{part}"' for n in layers for part in parts)

    def build(self) -> onnx.ModelProto:
        shape = self.shape
        rates = shape.rotary_base ** -(np.arange(0, shape.depth, 2) / shape.depth)
        self.add_weight("cos_cache", np.cos(np.outer(np.arange(CONTEXT), rates)))
        self.add_weight("sin_cache", np.sin(np.outer(np.arange(CONTEXT), rates)))
        codes, scales = self.add_matrix(HEAD, shape.vocabulary, shape.width)
        stream, update = self.add_layer(0, "embedded", None)
        for n in range(1, shape.layers):
            stream, update = self.add_layer(n, stream, update)
        self.normalize(f"model.layers.{shape.layers}.final_norm_layernorm", "final", stream, update)
        self.multiply("logits", "final", codes, scales)
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["": 22, "com.microsoft": 1]>
            decoder (int64[batch_size, sequence_length] input_ids,
                     int64[batch_size, total_sequence_length] attention_mask,
                     {self.declare_caches("past_key_values", "past")})
                => (float[batch_size, sequence_length, {shape.vocabulary}] logits,
                    {self.declare_caches("present", "total")})
                <int64[1] ones = {{1}}, int64 one = {{1}},
                 int64[2] table_shape = {{{shape.vocabulary}, {shape.width // 2}}}> {{
              lengths = ReduceSum <keepdims = 0> (attention_mask, ones)
              wide_last = Sub (lengths, ones)
              last = Cast <to = 6> (wide_last)
              extents = Shape (attention_mask)
              wide_total = Gather (extents, one)
              total = Cast <to = 6> (wide_total)
              table = Reshape ({codes}, table_shape)
              embedded = com.microsoft.GatherBlockQuantized <bits = 4, block_size = {BLOCK},
                  gather_axis = 0, quantize_axis = 1> (table, input_ids, {scales})
              {" ".join(self.lines)}
            }}""")
        for name, value in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        return model


def write_random_model(shape: Shape, folder: Path) -> None:
    folder.mkdir()
    model = RandomDecoder(shape).build()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    decoder = {
        "filename": "model.onnx",
        "head_size": shape.depth,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.key_heads,
        "num_hidden_layers": shape.layers,
    }
    sizes = {"context_length": CONTEXT, "vocab_size": shape.vocabulary}
    tokens = {f"{name}_token_id": 0 for name in ["bos", "eos", "pad"]}
    config = {
        "model": {"type": shape.family, "decoder": decoder, **sizes, **tokens},
        "search": {"past_present_share_buffer": True},
    }
    (folder / "genai_config.json").write_text(json.dumps(config))


def encode_blocks(codes: np.ndarray, scales: np.ndarray, form: Format) -> np.ndarray:
    """MatMulNBits's rows as ggml's. Both formats hold its codes exactly, after a scale of f16."""
    values = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:2], BLOCK)
    if form == Format.Q4_0:
        payload = values[..., : BLOCK // 2] | values[..., BLOCK // 2 :] << 4
    else:
        payload = values - np.uint8(8)
    halves = scales.astype(np.float16).reshape(*codes.shape[:2], 1).view(np.uint8)
    return np.concatenate([halves, payload], -1).reshape(len(codes), -1)


def write_gguf(shape: Shape, source: Path, embedding: Format, path: Path) -> None:
    """With no tokenizer, since the other engines load none."""
    tensors = onnx.load(source).graph.initializer
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    writer = gguf.GGUFWriter(path, shape.family)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(CONTEXT)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_rope_freq_base(shape.rotary_base)
    writer.add_layer_norm_rms_eps(shape.epsilon)

    def add_matrix(
        name: str, origin: str, rows: np.ndarray | slice = np.s_[:], form: Format = Format.Q4_0
    ) -> None:
        codes, scales = (weights[f"{origin}.MatMul.weight_{part}"] for part in ["Q4", "scales"])
        blocks = encode_blocks(codes[rows], scales[rows], form)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=form)

    ends = np.cumsum([shape.heads, shape.key_heads, shape.key_heads]) * shape.depth
    parts = dict(zip("qkv", np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    if shape.family == "llama":
        # There, llama.cpp rotates neighbours, where the ONNX file rotates the halves of a head.
        for part in "qk":
            parts[part] = parts[part].reshape(-1, 2, shape.depth // 2).swapaxes(1, 2).ravel()
    add_matrix("token_embd", HEAD, form=embedding)
    for n in range(shape.layers):
        block, layer = f"blk.{n}", f"model.layers.{n}"
        for name, origin in ("attn", "input"), ("ffn", "post_attention"):
            norm = weights[f"{layer}.{origin}_layernorm.weight"]
            writer.add_tensor(f"{block}.{name}_norm.weight", norm)
        for part, rows in parts.items():
            add_matrix(f"{block}.attn_{part}", f"{layer}.attn.qkv_proj", rows)
            if (bias := weights.get(f"{layer}.attn.qkv_proj.Add.bias")) is not None:
                writer.add_tensor(f"{block}.attn_{part}.bias", bias[rows])
        add_matrix(f"{block}.attn_output", f"{layer}.attn.o_proj")
        for part in "gate", "up", "down":
            add_matrix(f"{block}.ffn_{part}", f"{layer}.mlp.{part}_proj")
    norm = weights[f"model.layers.{shape.layers}.final_norm_layernorm.weight"]
    writer.add_tensor("output_norm.weight", norm)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fetch_smollm2() -> Model:
    """For llama.cpp the embedding, which is also the head, has 8 bits, as from llama-quantize."""
    folder = pretrained.fetch_smollm2("int4")
    write = partial(write_gguf, SMOLLM2, folder / "model.onnx", Format.Q8_0)
    return Model(SMOLLM2, folder, fetch("smol_q4_0.gguf", write))


def fetch_qwen2() -> Model:
    folder = fetch("random_qwen2_int4", partial(write_random_model, QWEN2))
    write = partial(write_gguf, QWEN2, folder / "model.onnx", Format.Q4_0)
    return Model(QWEN2, folder, fetch("random_qwen2_q4_0.gguf", write))
