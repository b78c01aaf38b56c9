"""The extension module that Bindings.cpp defines."""

from typing import Any

import numpy as np

VERSION: str

_Tensor = tuple[str, np.dtype[Any], tuple[int | None, ...], str]

class Library:
    def __init__(self, path: bytes, symbol: str, weights_path: bytes) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def variants(self) -> list[str]: ...
    def describe_function(self, function: int) -> tuple[list[_Tensor], list[_Tensor]]: ...
    def describe_states(self) -> list[_Tensor]: ...
    def describe_gradient(self) -> tuple[list[np.ndarray], list[int], list[int], bool] | None: ...

class Runner:
    def __init__(self, library: Library, threads: int, variant: str) -> None: ...
    def __call__(self, /, *inputs: object, out: object = None, **named: object) -> Any:
        """Gives the output, or a tuple if there are several."""

    @property
    def variant(self) -> str: ...
    def reset(self) -> None:
        """Makes every state as it was at first."""

    def get_state(self) -> dict[str, np.ndarray]:
        """Gives a copy of every state, by name."""

    def get_seed(self) -> tuple[int, int]:
        """Gives the seed, and the number of the next call."""

    def _set_seed(self, seed: int, call: int) -> None: ...
    def _set_state(self, values: dict[str, object]) -> None: ...
    def _bind(
        self, function: int, positional: tuple[object, ...], named: dict[str, object]
    ) -> tuple[object, ...]: ...
    def _copy_input(self, function: int, position: int, value: object) -> np.ndarray: ...
    def _run(
        self, function: int, inputs: tuple[object, ...], out: object = None
    ) -> tuple[np.ndarray, ...]: ...
