"""PyTorch's side of pretrained.py: the networks, and its two exporters to ONNX."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch


class Wrapper(torch.nn.Module):
    """A network whose inputs and outputs are flat tuples of tensors."""

    def __init__(self, network: Any, call: Callable[..., Sequence[torch.Tensor]]):
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return self.call(self.network, *inputs)


def timm_classifier(name: str) -> Wrapper:
    import timm

    network = timm.create_model(f"hf_hub:timm/{name}", pretrained=True)
    return Wrapper(network, lambda network, image: (network(image),))


def torchvision_classifier(name: str) -> Wrapper:
    """The architecture with seeded random weights."""
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    # With their initial statistics, the batch norms would let the signal die out on the way.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(2, 3, 224, 224))
    return Wrapper(network, lambda network, image: (network(image),))


def region_detector(name: str) -> Wrapper:
    """The architecture with seeded random weights, which keeps its five best boxes."""
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(
        name,
        weights_backbone=None,
        min_size=200,
        max_size=300,
        box_score_thresh=0.0,
        box_detections_per_img=5,
        rpn_post_nms_top_n_test=50,
    )
    return Wrapper(network, lambda network, image: tuple(network([image])[0].values()))


def text_encoder(repository: str) -> Wrapper:
    from transformers import AutoModel

    network = AutoModel.from_pretrained(repository, attn_implementation="eager")
    return Wrapper(network, lambda network, *tokens: (network(*tokens).last_hidden_state,))


def vision_transformer(repository: str) -> Wrapper:
    from transformers import ViTForImageClassification

    network = ViTForImageClassification.from_pretrained(repository)
    return Wrapper(network, lambda network, image: (network(image).logits,))


def detector(repository: str) -> Wrapper:
    from transformers import DetrForObjectDetection

    def detect(network: Any, image: torch.Tensor, mask: torch.Tensor) -> Sequence[torch.Tensor]:
        found = network(image, mask)
        return found.logits, found.pred_boxes

    return Wrapper(DetrForObjectDetection.from_pretrained(repository), detect)


def speech_encoder(repository: str) -> Wrapper:
    from transformers import WhisperModel

    network = WhisperModel.from_pretrained(repository).encoder
    return Wrapper(network, lambda network, features: (network(features).last_hidden_state,))


def decoder(repository: str) -> Wrapper:
    """Takes each layer's past keys and values, and gives them back with the new ones appended."""
    from transformers import AutoModelForCausalLM, DynamicCache

    def decode(network: Any, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        tokens, mask, positions, *past = inputs
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = network(
            tokens, past_key_values=cache, attention_mask=mask, position_ids=positions
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return Wrapper(AutoModelForCausalLM.from_pretrained(repository), decode)


def export(
    network: Wrapper,
    inputs: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    dynamo: bool,
    path: Path,
) -> None:
    """With each exporter's defaults, so that the file is what a user would have."""
    options: dict[str, Any] = {"opset_version": 17, "dynamic_axes": dynamic_axes}
    if dynamo:
        options = {"dynamic_shapes": (tuple(dynamic_axes.get(name) for name in inputs),)}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            verbose=False,
            **options,
        )
