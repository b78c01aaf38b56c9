"""What `--precision bf16` does to the results of pretrained networks on natural inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import contenders
import numpy as np

from inference.cases import Case, Inputs

SAMPLES = 12


def photographs(mean: list[float], deviation: list[float]) -> Iterator[Inputs]:
    """Crops of the two photographs that scikit-learn ships."""
    from sklearn.datasets import load_sample_images

    images, random = load_sample_images().images, np.random.default_rng(0)
    for sample in range(SAMPLES):
        image = images[sample % len(images)]
        top, left = (random.integers(extent - 224) for extent in image.shape[:2])
        crop = (image[top : top + 224, left : left + 224] / 255 - mean) / deviation
        yield {"image": crop.transpose(2, 0, 1)[None]}


def paragraphs() -> Iterator[Inputs]:
    """Runs of 128 tokens from the licence."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    words = (contenders.SOURCE / "LICENSE").read_text().split()
    for start in np.linspace(0, len(words) - 128, SAMPLES, dtype=int):
        text = " ".join(words[start : start + 128])
        yield dict(tokenizer(text, truncation=True, max_length=128, return_tensors="np"))


def imagenet_photographs() -> Iterator[Inputs]:
    return photographs([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


# The cases whose weights are trained.
NATURAL_INPUTS: dict[str, Callable[[], Iterator[Inputs]]] = {
    "resnet18": imagenet_photographs,
    "resnet50": imagenet_photographs,
    "vit": lambda: photographs([0.5] * 3, [0.5] * 3),
    "minilm": paragraphs,
}


@dataclass
class Accuracy:
    worst_error: float  # the norm of the first output's error over the norm of the output
    same_class: int | None  # for a classifier: in how many of the samples the best class stays


def measure_accuracy(case: Case) -> Accuracy | None:
    if case.name not in NATURAL_INPUTS:
        return None
    arrays = {name: contenders.aligned_like(array) for name, array in case.problem.inputs.items()}
    problem = contenders.Problem(case.problem.path, arrays, case.problem.expected)
    pair = [model.bind(model.open(1), problem) for model in (case.f32, case.bf16)]
    errors, same = [], 0
    for inputs in NATURAL_INPUTS[case.name]():
        for name, array in inputs.items():
            arrays[name][...] = array
        for contender in pair:
            contender.call()
        exact, rounded = (contender.results()[0] for contender in pair)
        errors.append(float(np.linalg.norm(rounded - exact) / np.linalg.norm(exact)))
        same += int(exact.argmax() == rounded.argmax())
    return Accuracy(max(errors), same if "image" in arrays else None)
