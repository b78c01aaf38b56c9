"""The models in JAX. A whole step is one jitted function, which updates its state in place."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trainers.cases import HEADS, LEARNING_RATE, Arrays, Case

Array = Any
Weights = dict[str, Array]


def linear(weights: Weights, layer: str, x: Array) -> Array:
    return x @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]


def mlp(weights: Weights, x: Array) -> Array:
    for layer in "02":
        x = jax.nn.relu(linear(weights, layer, x))
    return linear(weights, "4", x)


def cell(weights: Weights, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    gates = x @ weights["weight_ih"] + weights["bias_ih"]
    gates += h @ weights["weight_hh"] + weights["bias_hh"]
    admit, keep, fresh, show = jnp.split(gates, 4, 1)
    c = jax.nn.sigmoid(keep) * c + jax.nn.sigmoid(admit) * jnp.tanh(fresh)
    return jax.nn.sigmoid(show) * jnp.tanh(c), c


def sequence(weights: Weights, xs: Array, h: Array, c: Array) -> Array:
    def advance(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        state = cell(weights, x, *state)
        return state, state[0]

    return jax.lax.scan(advance, (h, c), xs)[1]


def cnn(weights: Weights, x: Array) -> Array:
    x = x.transpose(0, 2, 3, 1)
    for layer in "03":
        x = jax.lax.conv_general_dilated(
            x,
            weights[f"{layer}.weight"],
            (1, 1),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        x = jax.nn.relu(x + weights[f"{layer}.bias"])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return linear(weights, "7", x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def encoder_layer(weights: Weights, x: Array) -> Array:
    def normalize(layer: str, x: Array) -> Array:
        standard = jax.nn.standardize(x, epsilon=1e-12)
        return standard * weights[f"{layer}.weight"] + weights[f"{layer}.bias"]

    heads = (
        linear(weights, layer, x).reshape(*x.shape[:2], HEADS, -1)
        for layer in ("query", "key", "value")
    )
    attended = jax.nn.dot_product_attention(*heads).reshape(x.shape)
    x = normalize("norm1", x + linear(weights, "mix", attended))
    expanded = jax.nn.gelu(linear(weights, "expand", x), approximate=False)
    return normalize("norm2", x + linear(weights, "contract", expanded))


MODELS: dict[str, Any] = {
    "mlp": mlp,
    "lstm_cell": lambda *arguments: cell(*arguments)[0],
    "lstm_16_steps": sequence,
    "cnn": cnn,
    "minilm_layer": encoder_layer,
}

# By rank, the axes of PyTorch's weights in the order that JAX's libraries keep them.
LAYOUTS = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}

BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 1e-2


def adamw(weight: Array, mean: Array, square: Array, slope: Array, count: Array) -> list[Array]:
    mean = BETA1 * mean + (1 - BETA1) * slope
    square = BETA2 * square + (1 - BETA2) * slope * slope
    change = mean / (1 - BETA1**count) / (jnp.sqrt(square / (1 - BETA2**count)) + EPSILON)
    return [weight - LEARNING_RATE * (change + WEIGHT_DECAY * weight), mean, square]


class Trainer:
    def __init__(self, case: Case, threads: int) -> None:
        # Each step's loss is read at once, so handing the step to another thread only adds delay.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self.case = case
        self.batch = [jnp.asarray(array) for array in case.make_batch()]
        self.state = {
            name: [weight, jnp.zeros_like(weight), jnp.zeros_like(weight)]
            for name, weight in self.load_weights().items()
        }
        self.count = jnp.float32(1)
        self.compiled = jax.jit(self.update, donate_argnums=(0, 1))

    def load_weights(self) -> Weights:
        weights = self.case.load_weights()
        return {name: jnp.array(w.transpose(LAYOUTS[w.ndim])) for name, w in weights.items()}

    def loss(self, weights: Weights, batch: list[Array]) -> Array:
        output, target = MODELS[self.case.name](weights, *batch[:-1]), batch[-1]
        if self.case.classes:
            return -jnp.take_along_axis(jax.nn.log_softmax(output), target[:, None], 1).mean()
        return jnp.square(output - target).mean()

    def update(
        self, state: Weights, count: Array, batch: list[Array]
    ) -> tuple[Weights, Array, Array]:
        loss, slopes = jax.value_and_grad(self.loss)({n: state[n][0] for n in state}, batch)
        updated = {
            name: adamw(weight, mean, square, slopes[name], count)
            for name, (weight, mean, square) in state.items()
        }
        return updated, count + 1, loss

    def step(self) -> float:
        self.state, self.count, loss = self.compiled(self.state, self.count, self.batch)
        return float(loss)

    def gradients(self) -> Arrays:
        """After one step from zero, AdamW's mean is a fixed part of the gradient."""
        return {
            name: np.asarray(mean).transpose(np.argsort(LAYOUTS[mean.ndim])) / (1 - BETA1)
            for name, (_, mean, _) in self.state.items()
        }
