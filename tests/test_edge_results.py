"""Where LiteRT's kernel of the same name would give another result than the source."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from saved_models import assert_close, attempt, check, convert, inspect, noise, ops_of, save, serving


def invoke(model, *inputs):
    return Interpreter(str(model)).get_signature_runner("serving_default")(**serving(*inputs)[1])


DIVIDENDS = np.float32([1, 1, 1, 6, -1, 7.5, 1, -1, 0])
DIVISORS = np.float32([0.1, 0.2, -0.1, 0.2, 0.1, 2, 0, 0, 0])


def test_floor_division_of_floats(litesmith, tmp_path):
    check(litesmith, tmp_path, lambda a, b: [a // b, a % b, a // 0.1, a % 0.1], [DIVIDENDS, DIVISORS])


def test_floor_division_of_floats_in_jax(litesmith, tmp_path):
    function = jax.jit(lambda a, b: (a // b, a % b))
    (source := tmp_path / "model.jax").write_bytes(jax.export.export(function)(DIVIDENDS, DIVISORS).serialize())
    interpreter = Interpreter(str(convert(litesmith, source)))
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), (DIVIDENDS, DIVISORS), strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    for detail, expected in zip(interpreter.get_output_details(), function(DIVIDENDS, DIVISORS), strict=True):
        assert_close(interpreter.get_tensor(detail["index"]), expected)


def test_the_builtin_floor_division_is_evaluated_as_litert_does(litesmith, tmp_path):
    ty = "tensor<6xf32>"
    (source := tmp_path / "model.mlir").write_text(
        f"""func.func @main(%a: {ty}, %b: {ty}) -> {ty} attributes {{tf_saved_model.exported_names = ["serve"]}} {{
          %y = "tfl.floor_div"(%a, %b) : ({ty}, {ty}) -> {ty}
          return %y : {ty}
        }}"""
    )
    model = convert(litesmith, source)
    np.savez(tmp_path / "in.npz", DIVIDENDS[:6], DIVISORS[:6])
    assert attempt(litesmith, "run", model, "--data", tmp_path / "in.npz", "-o", tmp_path / "out.npz").returncode == 0
    (evaluated,) = np.load(tmp_path / "out.npz").values()
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), (DIVIDENDS, DIVISORS), strict=True):
        interpreter.set_tensor(detail["index"], value[:6])
    interpreter.invoke()
    assert_close(evaluated, interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


# Copies of a box, one with its corners swapped, one without area, and equal scores.
BOXES = np.float32([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 1, 0.9], [5, 5, 5, 5], [2, 2, 3, 3], [7, 7, 8, 8]])
SCORES = np.float32([0.9, 0.8, 0.75, 0.7, 0.6, 0.5, 0.5])


def suppress(boxes, scores, most=9, limit=0.5, least=0.0, sigma=0.5, **options):
    return tf.raw_ops.NonMaxSuppressionV5(
        boxes=boxes,
        scores=scores,
        max_output_size=most,
        iou_threshold=limit,
        score_threshold=least,
        soft_nms_sigma=sigma,
        **options,
    )


@pytest.mark.parametrize("dynamic", [(), (0,)], ids=["fixed", "dynamic"])
def test_soft_suppression(litesmith, tmp_path, dynamic):
    def function(boxes, scores):
        return [
            suppress(boxes, scores),
            suppress(boxes, scores, most=3, sigma=4.0),
            suppress(boxes, scores, least=0.2, pad_to_max_output_size=True),
            suppress(boxes, scores - 0.77, least=-np.inf),
        ]

    crowd = (noise(200, 4), np.abs(noise(200))) if dynamic else (noise(7, 4), np.abs(noise(7)))
    check(litesmith, tmp_path, function, [BOXES, SCORES], dynamic, more=[crowd])


def test_suppression_with_settings_that_are_inputs(litesmith, tmp_path):
    calls = [
        [BOXES, SCORES, np.int32(most), np.float32(0.5), np.float32(0), np.float32(sigma)]
        for most, sigma in [(4, 0.5), (9, 0)]
    ]
    check(litesmith, tmp_path, suppress, calls[0], more=calls[1:])


def test_a_limit_of_one_keeps_the_copies_of_a_box(litesmith, tmp_path):
    def function(boxes, scores, limit):
        return [tf.image.non_max_suppression(boxes, scores, 9, own) for own in (1.0, limit)]

    inputs = [BOXES[:6], SCORES[:6]]
    check(litesmith, tmp_path, function, [*inputs, np.float32(1)], more=[[*inputs, np.float32(0.5)]])


@pytest.mark.parametrize("dynamic", [(), (0,)], ids=["fixed", "dynamic"])
def test_soft_suppression_stays_in_float(litesmith, tmp_path, dynamic):
    source = save(
        tmp_path, lambda boxes, scores: suppress(boxes, scores, pad_to_max_output_size=True), [BOXES, SCORES], dynamic
    )
    np.savez(tmp_path / "samples.npz", x0=np.stack([BOXES, BOXES * 300]), x1=np.stack([SCORES, SCORES / 2]))
    model = convert(litesmith, source, "--quantize", "int8", "--calibration", tmp_path / "samples.npz")
    assert_close(invoke(model, BOXES, SCORES)["y1"], suppress(BOXES, SCORES, pad_to_max_output_size=True)[1])


SCATTERS = {
    **{kind: getattr(tf, f"tensor_scatter_nd_{kind}") for kind in ("update", "add", "sub", "min", "max")},
    "into_zeros": lambda x, at, new: tf.scatter_nd(at, new, tf.shape(x, at.dtype), bad_indices_policy="IGNORE"),
}


@pytest.mark.parametrize("dynamic", [(), (0,)], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    "indices",
    [
        np.int32([[5]]),
        np.int32([[-1]]),
        np.int64([[2**32]]),
        np.int32([[0, 4]]),
        np.int32([[0], [7], [-1]]),
        np.int64([[0, 0], [0, 5], [2, -1], [3, 3]]),
    ],
    ids=str,
)
def test_a_scatter_skips_an_index_out_of_range(litesmith, tmp_path, indices, dynamic):
    base = noise(5, 4)
    updates = noise(len(indices), *base.shape[indices.shape[1] :], seed=1) * 9
    source = save(tmp_path, lambda *xs: [f(*xs) for f in SCATTERS.values()], [base, indices, updates], dynamic)
    results = invoke(convert(litesmith, source), base, indices, updates)
    is_inside = np.all((indices >= 0) & (indices < base.shape[: indices.shape[1]]), axis=1)
    for number, scatter in enumerate(SCATTERS.values()):
        assert_close(results[f"y{number}"], scatter(base, tf.constant(indices[is_inside]), updates[is_inside]))


def collect(x, turns):
    def turn(index, rows):
        return index + 1, rows.write(index, x[0] + tf.cast(index, tf.float32))

    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=x.shape[1:])
    return tf.while_loop(lambda index, _: index < turns, turn, (0, rows))[1].stack()


def test_a_loop_does_not_write_past_its_array(litesmith, tmp_path):
    x = noise(3, 2)
    model = convert(litesmith, save(tmp_path, collect, [x, np.int32(3)], dynamic=(0,)))
    assert_close(invoke(model, x, np.array(5, np.int32))["y0"], collect(x, 3))


def test_a_loop_that_ends_with_its_array_needs_no_check(litesmith, tmp_path):
    model = check(litesmith, tmp_path, lambda x: collect(x, tf.shape(x)[0]), [noise(3, 2)], dynamic=(0,))
    assert not {"select", "select_v2"} & ops_of(litesmith, model).keys()


def exported(folder, *shapes, constraints=()):
    scope = jax.export.SymbolicScope(constraints)
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.float32) for shape in shapes]
    function = jax.jit(lambda *xs: [x / x.shape[0] for x in xs])
    (source := folder / "model.jax").write_bytes(jax.export.export(function)(*specs).serialize())
    return source


@pytest.mark.parametrize("output", ["model.tflite", "model.mlir"])
@pytest.mark.parametrize(("shape", "text"), [("?,12", "remainder 4"), ("1,32", "k <= 3"), ("1,16", None)])
def test_a_shape_that_jax_ruled_out(litesmith, tmp_path, output, shape, text):
    source = exported(tmp_path, "b, 8*k", constraints=["k <= 3"])
    done = attempt(litesmith, "convert", source, "-o", tmp_path / output, "--input-shape", shape)
    assert done.returncode == bool(text) and (text or "") in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("shapes", "batches"),
    [(["b, 3"], [1]), (["2*b, 3"], [2]), (["3*b, 3", "b, 3"], [3, 1]), (["b + 4, 3", "2*c, 3"], [5, 2])],
)
def test_a_target_gets_the_least_batch_that_jax_allows(litesmith, tmp_path, shapes, batches):
    (signature,) = inspect(litesmith, convert(litesmith, exported(tmp_path, *shapes), "--target", "micro"))[
        "signatures"
    ]
    assert [given["shape"][0] for given in signature["inputs"]] == batches


def test_a_shape_that_tensorflow_ruled_out(litesmith, tmp_path):
    def function(x):
        tf.debugging.assert_equal(tf.shape(x)[1] % 8, 0, "whole blocks only")
        return -x

    source = save(tmp_path, function, [noise(1, 8)], dynamic=(1,))
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "model.tflite", "--input-shape", "1,12")
    assert done.returncode == 1 and "whole blocks only" in done.stderr, done.stderr
    convert(litesmith, source, "--input-shape", "1,16")
    convert(litesmith, source)
