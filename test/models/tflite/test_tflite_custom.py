"""Custom operators beyond their cases in test_tflite_operators.py: real models, dynamic shapes,
and damaged options."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support import SHARED_MODELS, run_model, tenon
from test_tflite_operators import make
from tflite_cases import normal
from tflite_custom_cases import SAME, custom, detect, listen, make_anchors
from tflite_support import Model, assert_matches, run_litert, sample_inputs


@pytest.mark.pretrained
@pytest.mark.parametrize(
    "name",
    [
        "downloads/selfie_segmentation",
        "downloads/ssd_traffic",
        "refused/tflite_squeeze_axis_twice/model",
    ],
)
def test_real_model_matches_litert(name, tmp_path):
    path = SHARED_MODELS.parent / f"{name}.tflite"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    tenon("compile", path, "--cpu", "native", "-o", tmp_path / "model.so")
    for seed in range(3):
        inputs = sample_inputs(path, seed=seed)
        actual = run_model(tmp_path / "model.so", inputs, tmp_path)
        assert_matches(actual, run_litert(path, inputs), tolerance=1e-4)


@pytest.mark.parametrize("by_class", [False, True])
def test_any_number_of_boxes_leaves_zeros_where_there_is_no_detection(by_class, tmp_path):
    model, random = Model(), np.random.default_rng(0)
    g = model.main

    def make_inputs(count):
        scores = random.uniform(0, 1, (1, count, 3))
        arrays = [normal(random, 1, count, 4), scores, make_anchors(random, count)]
        return [array.astype(np.float32) for array in arrays]

    inputs = [g.input(x, dynamic=[x.ndim - 2]) for x in make_inputs(1)]
    detect(
        g, inputs, use_regular_nms=by_class, max_classes_per_detection=4, nms_score_threshold=0.8
    )
    path = model.save(tmp_path)
    tenon("compile", path, "--cpu", "native", "-o", tmp_path / "model.so")
    counts = set()
    for count in (1, 6, 200):
        arrays = make_inputs(count)
        *lists, found = run_litert(path, arrays)
        counts.add(kept := int(found[0]))
        # LiteRT leaves the other entries as its arena has them.
        entries = np.arange(40)
        is_unused = entries >= kept if by_class else (entries // 4 >= kept) | (entries % 4 == 3)
        for values in lists:
            values[0, is_unused] = 0
        assert_matches(run_model(tmp_path / "model.so", arrays, tmp_path), [*lists, found], 1e-5)
    assert len(counts) == 3


def test_positions_of_maxima_are_those_of_litert(tmp_path):
    """As floats they are too small for a tolerance to tell apart from 0."""
    model = make("pooling_with_positions")
    path, inputs = model.save(tmp_path), model.main.feeds
    for actual, expected in zip(
        run_model(path, inputs, tmp_path), run_litert(path, inputs), strict=True
    ):
        np.testing.assert_array_equal(actual.view(np.int32), expected.view(np.int32))


def test_images_and_signals_of_any_size(tmp_path):
    def build(random, height, samples, is_dynamic):
        model = Model()
        g, weights = model.main, np.random.default_rng(0)
        x = g.input(normal(random, 1, height, 6, 3), dynamic=[1] * is_dynamic)
        # The stored shapes are those of one row.
        rows = 1 if is_dynamic else height
        inputs = [x, normal(weights, 2, 4, 4, 3), normal(weights, 2)]
        large = (1, 2 * rows, 12, 2)
        (y,) = custom(g, "Convolution2DTransposeBias", inputs, [large], [SAME, 2, 2])
        fields = [2, 2, 2, 2, 2, 0, 0, 0, 0, 0]
        pooled = custom(g, "MaxPoolingWithArgmax2D", [y], [(1, rows, 6, 2)] * 2, fields)
        g.output(y, *custom(g, "MaxUnpooling2D", pooled, [large], fields))
        g.output(listen(g, g.input(normal(random, samples, 1), dynamic=[0] * is_dynamic), 20, 8))
        return model

    random = np.random.default_rng(1)
    tenon(
        "compile",
        build(random, 1, 1, True).save(tmp_path),
        "--cpu",
        "native",
        "-o",
        tmp_path / "model.so",
    )
    for height, samples in [(3, 19), (8, 101)]:
        fixed = build(random, height, samples, False)
        expected = run_litert(fixed.save(tmp_path), fixed.main.feeds)
        assert_matches(run_model(tmp_path / "model.so", fixed.main.feeds, tmp_path), expected, 1e-5)


def changed(**changes):
    def change(stored):
        options = flexbuffers.Loads(stored) | changes
        return flexbuffers.Dumps({k: v for k, v in options.items() if v is not None})

    return change


def with_field(position, value):
    return lambda stored: (
        stored[: 4 * position] + np.int32(value).tobytes() + stored[4 * position + 4 :]
    )


# A case, what happens to the options of its first operator, and what the message says.
DAMAGE = [
    ("detection", lambda stored: b"", "its options are missing or damaged"),
    ("detection", lambda stored: stored[40:], "its options are missing or damaged"),
    ("detection", lambda stored: flexbuffers.Dumps([1, 2]), "they must be a FlexBuffers map"),
    ("detection", changed(y_scale=None), 'the option "y_scale" is missing'),
    ("detection", changed(h_scale="5"), 'the option "h_scale" must be a finite number'),
    ("detection", changed(max_detections=-1), '"max_detections" is -1, but must be from 0'),
    ("detection", changed(nms_iou_threshold=0.0), "must be above 0 and at most 1"),
    ("detection", changed(num_classes=2), "needs one for each of 2 classes"),
    ("audio", changed(stride=0), 'the option "stride" is 0'),
    ("quantizers", changed(hadamard_size=12), "must be a power of two"),
    ("quantizers", changed(hadamard_size=16), "a row has 24 elements"),
    ("transposed_convolution_with_bias", lambda stored: stored[:8], "have 8 bytes, but need 12"),
    ("transposed_convolution_with_bias", with_field(0, 7), "its padding is 7"),
    ("transposed_convolution_with_bias", with_field(1, -2), "must be 2 positive numbers"),
    ("pooling_with_positions", with_field(1, 1), "its strides must be the size of its window"),
]


@pytest.mark.parametrize("name, damage, message", DAMAGE, ids=[row[2] for row in DAMAGE])
def test_damage_is_named(name, damage, message, tmp_path):
    model = make(name)
    operator = model.main.stored.operators[0]
    operator.customOptions = list(damage(bytes(operator.customOptions)))
    refusal = tenon("compile", model.save(tmp_path), "--emit", "import", status=1).stderr
    assert f"({model.operator_names[0]}): " in refusal
    assert message in refusal


def test_a_custom_operator_with_the_name_of_a_builtin_is_not_that(tmp_path):
    model = Model()
    model.main.show("Impostor", model.main.input(np.ones(2, np.float32)))
    model.stored.operatorCodes[0].customCode = "NEG"
    assert "cannot import NEG" in tenon("inspect", model.save(tmp_path), status=1).stderr
