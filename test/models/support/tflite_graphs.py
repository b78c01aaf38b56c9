"""Random TFLite graphs: operators in every arithmetic, with options off their defaults."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tflite_support import SAME, VALID, Activation, Model, Quantized, Tensor, Type, dtype_of


class Generator:
    """Each method adds one operator on new inputs, since quantized errors grow along a chain."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.model = Model()
        self.graph = self.model.main
        self.dtype: Any = self.pick(np.float32, np.int8, np.uint8, np.int16)
        # By how much each output may differ, if it is quantized.
        self.steps: list[int] = []

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def between(self, low: int, high: int, count: int | None = None) -> Any:
        return self.random.integers(low, high + 1, count).tolist()

    def flag(self) -> bool:
        return self.pick(False, True)

    def kind(self, reach: float = 4) -> Type:
        if self.dtype == np.float32:
            return self.dtype
        limits = np.iinfo(self.dtype)
        scale = reach * self.random.uniform(1, 4) / (limits.max - limits.min)
        zero = 0 if self.dtype == np.int16 else self.between(limits.min + 40, limits.max - 40)
        return Quantized(self.dtype, scale, zero)

    def sample(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        if dtype == np.float32:
            return self.random.normal(size=shape).astype(dtype)
        limits = np.iinfo(dtype)
        spread = self.pick(limits.max, limits.max, 3)  # small numbers make ties
        return self.random.integers(max(limits.min + 1, -spread), spread + 1, shape).astype(dtype)

    def input(self, shape: Sequence[int], kind: Type | None = None) -> Tensor:
        kind = kind or self.kind()
        return self.graph.input(self.sample(shape, dtype_of(kind)), kind)

    def show(self, name: str, *inputs: Any, steps: int = 0, **options: Any) -> None:
        self.graph.show(name, *inputs, **options)
        self.steps.append(steps)

    def activation(self) -> int:
        return self.pick(
            Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1
        )

    def image(self) -> Tensor:
        return self.input([self.between(1, 2), *self.between(5, 9, 2), self.pick(1, 3, 4, 8)])

    def arithmetic(self) -> None:
        name, shape = self.pick("ADD", "SUB", "MUL"), self.between(1, 6, self.between(1, 4))
        kinds, options = [self.kind(), self.kind(), self.kind(8)], {}
        if self.dtype == np.int16 and name != "MUL":
            options["potScaleInt16"] = self.flag()
            if self.flag():
                scales = [
                    *self.random.permutation([2.0**-12, 2.0 ** self.between(-15, -12)]),
                    2.0**-12,
                ]
                kinds = [Quantized(np.int16, scale) for scale in scales]
        other = shape if options else [self.pick(1, extent) for extent in shape]
        x, y = self.input(shape, kinds[0]), self.input(other, kinds[1])
        self.show(name, x, y, to=kinds[2], fusedActivationFunction=self.activation(), **options)

    def comparison(self) -> None:
        name = self.pick("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
        x = self.input([40])
        self.show(name, x, self.input([40], self.pick(x.type, self.kind())), to=np.bool_)

    def weigh(self, x: Tensor, shape: Sequence[int], axis: int) -> list[Tensor]:
        """Weights and a bias, in the forms that go with the input."""
        count = shape[axis]
        if not isinstance(x.type, Quantized):
            return [self.graph.constant(self.sample(each, np.float32)) for each in (shape, [count])]
        scales = self.random.uniform(
            0.001, 0.004, 1 if self.dtype == np.uint8 or self.flag() else count
        )
        kind = (
            Quantized(np.uint8, scales, self.between(100, 150))
            if self.dtype == np.uint8
            else Quantized(np.int8, scales, 0, axis)
        )
        wide = np.int64 if self.dtype == np.int16 else np.int32
        bias_kind = Quantized(wide, scales * np.float32(x.type.scale))
        bias = self.graph.constant(
            self.between(-3000, 3000, count),
            self.pick(bias_kind, wide) if wide == np.int64 else bias_kind,
        )
        return [self.graph.constant(self.sample(shape, kind.dtype), kind), bias]

    def product_options(self) -> dict[str, Any]:
        return {
            "to": self.kind(8),
            "steps": int(self.dtype == np.int16),
            "fusedActivationFunction": self.activation(),
        }

    def fully_connected(self) -> None:
        x = self.input([*self.between(1, 4, 2), depth := self.between(1, 40)])
        weights = self.weigh(x, [self.between(1, 20), depth], 0)
        self.show("FULLY_CONNECTED", x, *weights, keepNumDims=self.flag(), **self.product_options())

    def hybrid(self) -> None:
        x, dtype = (
            self.input([2, depth := self.between(1, 40)], np.float32),
            self.pick(np.int8, np.uint8),
        )
        weights = self.graph.constant(
            self.sample([5, depth], np.int8).view(dtype), Quantized(dtype, 0.01)
        )
        self.show(
            "FULLY_CONNECTED",
            x,
            weights,
            self.sample([5], np.float32),
            asymmetricQuantizeInputs=self.flag(),
        )

    def convolution(self) -> None:
        x, window = self.image(), self.between(1, 3, 2)
        channels, count = x.stored.shape[3], self.between(1, 3)
        options = {
            "padding": self.pick(SAME, VALID),
            "strideH": self.between(1, 2),
            "strideW": self.between(1, 3),
        }
        options.update(self.product_options())
        name = self.pick("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
        if name == "TRANSPOSE_CONV":
            batch, height, width, _ = x.stored.shape
            shape = [batch, height * options["strideH"], width * options["strideW"], count]
            weights, bias = self.weigh(x, [count, *window, channels], 0)
            return self.show(name, shape, weights, x, bias, **{**options, "padding": SAME})
        options.update(dilationHFactor=self.between(1, 2), dilationWFactor=self.between(1, 2))
        if name == "CONV_2D":
            return self.show(name, x, *self.weigh(x, [count, *window, channels], 0), **options)
        weights_and_bias = self.weigh(x, [1, *window, channels * count], 3)
        return self.show(name, x, *weights_and_bias, depthMultiplier=count, **options)

    def pool(self) -> None:
        sizes = dict(
            zip(
                ["filterHeight", "filterWidth", "strideH", "strideW"],
                self.between(1, 4, 4),
                strict=True,
            )
        )
        name, padding = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), self.pick(SAME, VALID)
        self.show(
            name, self.image(), padding=padding, fusedActivationFunction=self.activation(), **sizes
        )

    def strided_slice(self) -> None:
        x = self.input(self.between(1, 6, rank := self.between(1, 3)))
        masks = {
            name: self.between(0, 2**rank - 1) * self.flag() for name in ["beginMask", "endMask"]
        }
        steps = [self.pick(1, 2, -1, -3) for _ in range(rank)]
        bounds = [self.between(-8, 8, rank) for _ in range(2)]
        given = [self.graph.input(np.int32(each)) for each in bounds] if self.flag() else bounds
        self.show("STRIDED_SLICE", x, *given, steps, **masks)

    def offset_slice(self) -> None:
        """LiteRT crashes unless such a window is constant, and misjudges one that is not inside."""
        x = self.input(shape := self.between(1, 6, self.between(1, 3)))
        starts = [self.between(0, extent - 1) for extent in shape]
        lengths = [
            self.between(1, extent - start) for extent, start in zip(shape, starts, strict=True)
        ]
        starts = [start - extent * self.flag() for extent, start in zip(shape, starts, strict=True)]
        self.show(
            "STRIDED_SLICE", x, starts, lengths, [self.pick(1, 2) for _ in shape], offset=True
        )

    def reduction(self) -> None:
        name = self.pick("MEAN", "REDUCE_MAX", "REDUCE_MIN")
        axes = self.between(-4, 3, self.between(1, 3))
        self.show(name, self.image(), axes, keepDims=self.flag(), steps=int(name == "MEAN"))

    def resize(self) -> None:
        name = self.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        options = self.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
        self.show(
            name,
            self.image(),
            self.between(1, 12, 2),
            steps=int(name == "RESIZE_BILINEAR"),
            **options,
        )

    def padding(self) -> None:
        amounts = (self.random.integers(0, 2, (4, 2)) * [[0], [2], [3], [0]]).astype(np.int32)
        if self.flag():
            return self.show("PAD", self.image(), amounts)
        return self.show("MIRROR_PAD", self.image(), amounts, mode=self.between(0, 1))

    def activate(self) -> None:
        name = self.pick("RELU", "RELU6", "LEAKY_RELU", "ABS")
        options = {"alpha": self.pick(0.1, 1.5)} if name == "LEAKY_RELU" else {}
        self.show(name, self.input([50]), to=self.kind(), **options)


def generate(seed: int) -> Generator:
    g = Generator(seed)
    makers: list[Callable[[], None]] = [
        g.arithmetic, g.comparison, g.fully_connected, g.hybrid, g.convolution, g.convolution,
        g.pool, g.strided_slice, g.offset_slice, g.reduction, g.resize, g.padding, g.activate,
    ]  # fmt: skip
    for _ in range(3):
        g.pick(*makers)()
    return g
