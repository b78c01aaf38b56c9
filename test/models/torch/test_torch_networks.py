"""Whole networks of torchvision and transformers, through .pt2, against eager PyTorch."""

import pytest
import torch
from pt2_support import Function, assert_close, check
from python_support import tenon
from torch.export import Dim

pytestmark = pytest.mark.pretrained

FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x0_5", "squeezenet1_1"),
    *("swin_t", "swin_v2_t", "vgg11_bn", "vit_b_32", "wide_resnet50_2"),
]


def make_classifier(name, images):
    """With random weights, but statistics that keep every layer's values in their usual range."""
    import torchvision

    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    network = torchvision.models.get_model(name, **options)
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.std() > 1e-5:  # as biases, layer scales and some heads start
                parameter += 0.05 * torch.randn_like(parameter)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        network(images)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("name", FAMILIES)
def test_torchvision(name):
    torch.manual_seed(0)
    size = 299 if name == "inception_v3" else 224
    images = torch.randn(2, 3, size, size)
    check(make_classifier(name, images), images[:1], tolerance=1e-4)


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_resnet_takes_any_batch_and_size(decomposed):
    torch.manual_seed(0)
    images, dynamic = torch.randn(2, 3, 160, 192), [dict.fromkeys((0, 2, 3), Dim.DYNAMIC)]
    network, others = make_classifier("resnet18", images), [[torch.randn(1, 3, 231, 97)]]
    check(network, images, dynamic=dynamic, others=others, decomposed=decomposed, tolerance=1e-4)


def make_text(batch, length):
    mask = torch.arange(length) < torch.tensor([length, length - 3, 2])[:batch, None]
    return {"input_ids": torch.randint(1000, (batch, length)), "attention_mask": mask.long()}


def make_translation(batch, length):
    return make_text(batch, length) | {
        "decoder_input_ids": torch.randint(1000, (batch, length - 2))
    }


def make_speech(batch, length):
    tokens = torch.randint(1000, (batch, length))
    return {"input_features": torch.randn(batch, 80, 3000), "decoder_input_ids": tokens}


def make_images(batch, length):
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


TRANSFORMERS = {
    "google-bert/bert-base-uncased": ("AutoModel", make_text),
    "google-t5/t5-small": ("AutoModelForSeq2SeqLM", make_translation),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", make_speech),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", make_images),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", make_text),
}


def load_transformer(name):
    import transformers

    torch.manual_seed(0)
    network = getattr(transformers, TRANSFORMERS[name][0]).from_pretrained(name, dtype="float32")
    for module in network.modules():
        if hasattr(module, "config"):
            module.config.use_cache = False
    return network


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_with_dynamic_shapes(name):
    network, make_inputs = load_transformer(name), TRANSFORMERS[name][1]
    example = make_inputs(2, 9)
    dynamic = {key: {0: Dim.DYNAMIC, 1: Dim.AUTO} for key in example}
    with torch.no_grad():
        model = tenon.compile(network, example, dynamic_shapes=dynamic)
        for inputs in example, make_inputs(3, 21), make_inputs(1, 5):
            expected = network(**inputs)
            assert [info.name for info in model.outputs] == list(expected)
            assert_close(model(**inputs), list(expected.values()), tolerance=1e-4)


def test_the_gradients_of_t5_with_its_tied_embeddings():
    def forward(self, ids, mask, labels):
        return self.t5(input_ids=ids, attention_mask=mask, labels=labels).loss

    text = make_text(2, 9)
    labels = text["input_ids"].flip(0).masked_fill(text["attention_mask"] == 0, -100)
    module = Function(forward, t5=load_transformer("google-t5/t5-small"))
    check(module, *text.values(), labels, tolerance=1e-4)
