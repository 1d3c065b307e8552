"""Ops for which TensorFlow's own converter needs Flex give TensorFlow's answers in builtins."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from conversions import Converted, decibels
from saved_models import (
    BATCHES,
    SLOW,
    assert_close,
    assert_same_answers,
    check,
    convert,
    noise,
    ops_of,
    save,
    serving,
    whole,
)

raw = tf.raw_ops
X, IMAGE, SEED = noise(3, 4), noise(2, 7, 6, 3), np.int32([7, -3])
# Two thirds of its elements are zeros, and so is one row.
GAPPY = noise(4, 6) * (whole(4, 6) > 2) * np.float32([[1], [0], [1], [1]])
LENGTHS = np.int32([2, 0, 4])


def detections(x, sets, *limits, **flags):
    corners = tf.reshape(tf.sigmoid(x[..., : 4 * sets]), [tf.shape(x)[0], -1, sets, 2, 2])
    boxes = tf.concat([corners[..., 0, :] * 0.5, corners[..., 1, :] * 0.6 + 0.5], -1)
    return list(tf.image.combined_non_max_suppression(boxes, tf.sigmoid(x[..., -3:]), *limits, **flags))


def warps(x, transforms):
    return [
        raw.ImageProjectiveTransformV3(
            images=x, transforms=transforms, output_shape=[9, 8], fill_value=0.5, interpolation=kind, fill_mode=mode
        )
        for kind in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ]


def cepstra(x, rate):
    powers = raw.AudioSpectrogram(input=x, window_size=120, stride=50, magnitude_squared=True)
    return [
        raw.AudioSpectrogram(input=x, window_size=64, stride=71),
        raw.Mfcc(spectrogram=powers, sample_rate=16000),
        raw.Mfcc(spectrogram=powers, sample_rate=rate, filterbank_channel_count=10, dct_coefficient_count=10),
    ]


def decoded(x, lengths):
    results = []
    for settings in ({}, {"merge_repeated": False, "blank_index": 0}):
        [best], cost = tf.nn.ctc_greedy_decoder(tf.transpose(x, [1, 0, 2]), lengths, **settings)
        results += [tf.pad(tf.sparse.to_dense(best, -1), [[0, 0], [0, 1]]), cost]
    return results


def transforms(length):
    def of_signal(x):
        z = tf.complex(x, x[::-1])
        return [tf.signal.rfft(x), tf.signal.fft(z), tf.signal.ifft(z), tf.signal.irfft(z, [length])]

    return of_signal, noise(2, length)


def linear_algebra(size):
    def of_matrices(x, y):
        a = x + 0.5 * size * tf.eye(size)[::-1]
        positive = tf.matmul(x, x, transpose_b=True) + size * tf.eye(size)
        return [
            *(tf.linalg.inv(a, adjoint) for adjoint in (False, True)),
            tf.linalg.det(a),
            *tf.linalg.slogdet(a),
            tf.linalg.cholesky(positive),
            tf.linalg.solve(a, y, adjoint=True),
            *(
                tf.linalg.triangular_solve(positive, y[0], *flags)
                for flags in ((True, False), (False, False), (True, True))
            ),
            *tf.linalg.lu(a),
            *tf.linalg.qr(y),
            *tf.linalg.qr(y, full_matrices=True),
        ]

    return of_matrices, noise(2, size, size) / 2, noise(2, size, 2)


def ragged(x, lengths):
    rows = tf.RaggedTensor.from_tensor(x, lengths)
    by_ids = tf.RaggedTensor.from_value_rowids(rows.values, rows.value_rowids(), 4)
    nested = tf.RaggedTensor.from_row_lengths(rows.with_values(rows.values[:, None] * [1, 2]), [2, 1])
    return [
        rows.to_tensor(-1, shape=[2, 5]),
        by_ids.to_tensor(shape=[None, 3]),
        nested.to_tensor([7, 8], shape=[2, 2, 3, 2]),
        nested.to_tensor(shape=[2, None, 2, 2]),
        tf.gather(rows, [[2, 0], [1, 2]]).to_tensor(shape=[2, 2, 3]),
        tf.ragged.range(lengths).to_tensor(shape=[3, 4]),
        tf.ragged.range(1.0, x[:, 0] * 3 + 4, 1.5).to_tensor(),
        tf.ragged.range(tf.cast(lengths, tf.int64), np.int64(-3), np.int64(-2)).to_tensor(),
        tf.concat([rows, rows[:, 1:]], 1).to_tensor(shape=[3, 7]),
        tf.reduce_sum(rows, 1),
        tf.reduce_sum(tf.sparse.to_dense(nested.to_sparse()), 2),
        raw.RaggedBincount(
            splits=rows.row_splits, values=tf.cast(rows.values**2, tf.int32), size=3, weights=rows.values
        ),
    ]


def sparse(x):
    s, dense = tf.sparse.from_dense(x), tf.sparse.to_dense
    filled, is_empty = tf.sparse.fill_empty_rows(s, 9.0)
    ids = s.with_values(tf.cast(tf.abs(s.values) * 2, tf.int64))
    return [
        dense(tf.sparse.reshape(s, [2, -1, 1, 3, 2])),
        dense(tf.sparse.transpose(s)),
        dense(tf.sparse.slice(s, [1, 2], [9, 3])),
        dense(tf.sparse.concat(1, [s, filled])),
        dense(tf.sparse.add(s, filled)),
        is_empty,
        tf.sparse.add(s, x),
        dense(s * x[:1]),
        dense(s / (x + 9)),
        dense(tf.sparse.softmax(s)),
        tf.sparse.sparse_dense_matmul(s, noise(6, 2)),
        tf.sparse.sparse_dense_matmul(s, noise(2, 4), True, True),
        tf.sparse.reduce_sum(s, 1),
        tf.sparse.reduce_max(s, 0, keepdims=True),
        tf.math.bincount(ids, minlength=4, maxlength=4, axis=-1),
        tf.nn.safe_embedding_lookup_sparse(tf.constant(noise(9, 2)), ids),
    ]


def counts(ids):
    return [
        *tf.unique_with_counts(ids),
        *raw.ListDiff(x=ids, y=[1, 3]),
        raw.Bincount(arr=ids, size=4, weights=tf.cast(ids, tf.float32)),
        raw.Bincount(arr=ids, size=9, weights=tf.zeros([0], tf.int64)),
    ]


def uneven_lists(x, lengths):
    def append(index, items):
        return index + 1, items.write(index, x[: lengths[index]] * 2)

    empty = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False)
    items = tf.while_loop(lambda index, _: index < tf.size(lengths), append, (0, empty))[1]
    fixed = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False).write(0, x[:1]).write(1, x[1:3, :2])
    parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2])
    return [items.concat(), items.read(0) @ noise(4, 2), items.size(), fixed.read(1), fixed.read(0), parts.read(1)]


def selected(x):
    rows = tf.boolean_mask(x, x[:, 0] > 0)
    totals = [tf.reduce_sum(column) for column in tf.unstack(rows, axis=1)]
    return [
        *totals,
        tf.matmul(rows, rows, transpose_a=True),
        tf.reduce_sum(tf.matmul(x[None], rows[None], adjoint_b=True), 2),
    ]


# A function and its inputs, and after a `None` those of a second call.
CASES = {
    "suppression_by_class": (
        lambda x: [detections(x, 1, 3, 7, 0.4, 0.6), detections(x, 3, 2, 9, 0.5, pad_per_class=True, clip_boxes=False)],
        noise(2, 20, 15),
        None,
        noise(2, 20, 15) - 9,
    ),
    "pool_with_argmax": (
        lambda x: [
            tf.nn.max_pool_with_argmax(x, [3, 2], 2, p, include_batch_in_index=p == "SAME") for p in ("SAME", "VALID")
        ],
        IMAGE,
        None,
        np.round(IMAGE),
    ),
    "projective_transforms": (
        warps,
        IMAGE,
        np.float32([[0.9, 0.43, -3.1, -0.61, 1.7, -8.2, 0.013, 0], [2.31, 0, 0.2, 0.11, -1.37, 3.3, 0, 0.021]]),
    ),
    "cepstra": (cepstra, noise(400, 2), np.int32(8000)),
    "greedy_decoding": (decoded, noise(3, 9, 3), np.int32([9, 0, 6]), None, noise(3, 9, 3), np.int32([0, 0, 0])),
    "long_transforms": transforms(2048),
    "long_odd_transforms": transforms(1031),
    "volume_transforms": (
        lambda x: [z := tf.signal.rfft3d(x), tf.signal.fft3d(z), tf.signal.ifft3d(z), tf.signal.irfft3d(z)],
        noise(2, 3, 5, 4),
    ),
    "small_matrices": linear_algebra(3),
    "larger_matrices": linear_algebra(7),
    "singular_matrices": (tf.linalg.det, np.float32([[[0, 1], [0, 2]], [[1, 2], [2, 4]], [[0, 1], [1, 0]]])),
    "ragged": (ragged, X, LENGTHS),
    "sparse": (sparse, GAPPY, None, GAPPY * 0),
    "counts": (counts, whole(12, low=0, high=6)),
    "uneven_lists": (uneven_lists, X, np.int32([2, 0, 3]), None, X, np.int32([1, 3, 1])),
    "empty_selections": (selected, X, None, -np.abs(X)),
}


@BATCHES
@pytest.mark.parametrize("name", CASES)
def test_ops(litesmith, tmp_path, name, dynamic):
    function, *inputs = CASES[name]
    count = next((index for index, x in enumerate(inputs) if x is None), len(inputs))
    check(litesmith, tmp_path, function, inputs[:count], dynamic, more=[inputs[count + 1 :]] if inputs[count:] else [])


def test_transforms_of_a_length_that_changes(litesmith, tmp_path):
    def function(x):
        return [z := tf.signal.rfft(x), tf.signal.ifft(z), tf.signal.irfft(z, tf.shape(x)[1:])]

    check(litesmith, tmp_path, function, [noise(2, 21)], (0, 1), more=[[noise(1, length)] for length in (2, 64, 300)])


def test_empty_inputs_are_unstacked_and_multiplied(litesmith, tmp_path):
    def function(x, y):
        return [*map(tf.reduce_sum, tf.unstack(x, axis=1)), tf.matmul(x, y, transpose_a=True)]

    check(litesmith, tmp_path, function, [X, -X], (0,), more=[[X[:0], X[:0]]])


def test_loops_grow_a_tensor_from_no_rows_and_shrink_it_to_none(litesmith, tmp_path):
    def function(x, turns):
        shapes = (tf.TensorShape([]), tf.TensorShape([None, 3]))
        _, grown = tf.while_loop(
            lambda i, _: i < turns,
            lambda i, rows: (i + 1, tf.concat([rows, x[None] * tf.cast(i + 1, tf.float32)], 0)),
            (0, tf.zeros([0, 3])),
            shapes,
        )
        total, _ = tf.while_loop(
            lambda _, rows: tf.shape(rows)[0] > 0,
            lambda total, rows: (total + tf.reduce_sum(rows), rows[1:]),
            (0.0, grown),
            shapes,
        )
        return [grown, total]

    row = np.float32([1, 2, 3])
    check(litesmith, tmp_path, function, [row, np.int32(3)], more=[[row, np.int32(turns)] for turns in (1, 0, 2)])


@pytest.mark.parametrize("seed", [SEED, pytest.param(np.int64([2**40, 5]), marks=SLOW)], ids=["int32", "int64"])
def test_stateless_random_numbers_have_the_same_bits(litesmith, tmp_path, seed):
    def draw(x, seed):
        shape, uniform = tf.shape(x), tf.random.stateless_uniform
        return [
            tf.bitcast(uniform(shape, seed), tf.int32),
            tf.bitcast(raw.StatelessRandomUniform(shape=[5], seed=seed, dtype=tf.float16), tf.int16),
            uniform([3], seed, -5, 2**31 - 1, tf.int32),
            uniform([9], seed, -5, 2**62, tf.int64),
            raw.StatelessRandomUniformInt(shape=[9], seed=seed, minval=np.int64(-(2**63)), maxval=np.int64(2**62)),
            tf.random.split(seed, 3),
            tf.random.stateless_normal([7], seed),
            tf.random.stateless_truncated_normal([50, 3], seed),
            tf.random.stateless_categorical(x, 5, seed),
        ]

    check(litesmith, tmp_path, draw, [X, seed], (0,), more=[[noise(5, 4), seed + 1]])


def test_a_generator_moves_on_from_call_to_call(litesmith, tmp_path):
    owner = tf.Module()
    # Its counter is about to carry into its upper half.
    owner.generator = tf.random.Generator.from_state([-300, 1, 2], "philox")
    source = save(tmp_path, lambda x: x + owner.generator.uniform(tf.shape(x)), [X], (0,), owner)
    assert_same_answers(convert(litesmith, source, "--verify"), source, [serving(X)] * 3)


def test_unseeded_numbers_have_their_distributions(litesmith, tmp_path):
    def draw(x):
        return [
            tf.random.uniform(tf.shape(x), -2, 3, tf.int32),
            tf.random.truncated_normal(tf.shape(x)),
            tf.random.shuffle(x),
        ]

    x = np.arange(4000, dtype=np.float32)
    drawn = Interpreter(str(convert(litesmith, save(tmp_path, draw, [x])))).get_signature_runner()(x0=x)
    assert np.abs(np.bincount(drawn["y0"] + 2) - [800] * 5).max() < 160
    assert np.abs(drawn["y1"]).max() < 2 and abs(drawn["y1"].std() - 0.88) < 0.06
    assert (np.sort(drawn["y2"]) == x).all() and (drawn["y2"] != x).mean() > 0.9


@BATCHES
def test_volumes_are_convolved_in_integers(litesmith, tmp_path, dynamic):
    def layers(x):
        x = tf.nn.relu(tf.nn.conv3d(x, noise(3, 3, 2, 2, 4), [1, 2, 1, 2, 1], "SAME") + noise(4))
        x = tf.nn.conv3d(x, noise(2, 1, 2, 4, 3), [1] * 5, "VALID")
        shapes = {"SAME": [5, 10, 4, 2], "VALID": [8, 11, 5, 2]}
        return [
            tf.nn.conv3d_transpose(x, noise(4, 3, 3, 2, 3), [tf.shape(x)[0], *shape], [3, 2, 2], padding)
            for padding, shape in shapes.items()
        ]

    x = noise(2, 6, 5, 6, 2)
    np.savez(tmp_path / "samples.npz", x0=noise(16, *x.shape))
    flags = ["--quantize", "int8", "--strict", "--calibration", tmp_path / "samples.npz"]
    model = convert(litesmith, save(tmp_path, layers, [x], dynamic), *flags)
    assert not {"conv_3d", "conv_3d_transpose"} & ops_of(litesmith, model).keys()
    actual = Interpreter(str(model)).get_signature_runner()(x0=x)
    assert all(decibels(actual[f"y{n}"], y.numpy()) > 25 for n, y in enumerate(layers(x)))


@pytest.mark.parametrize("platform", ["cpu", pytest.param("tpu", marks=SLOW)])
def test_linear_algebra_and_long_transforms_of_jax(litesmith, tmp_path, platform):
    def function(x):
        a, linalg = x + 2 * jnp.eye(5)[::-1], jnp.linalg
        return [
            linalg.solve(a, x),
            *linalg.slogdet(a),
            linalg.cholesky(x @ x.mT + jnp.eye(5)),
            *linalg.qr(x[..., :2]),
            jax.lax.linalg.triangular_solve(x + 3 * jnp.eye(5), x, left_side=False, transpose_a=True),
            jnp.fft.irfft(jnp.fft.fft(x[0], 1100), 1500),
        ]

    x = noise(2, 5, 5) / 2
    (source := tmp_path / "model.jax").write_bytes(
        jax.export.export(jax.jit(function), platforms=[platform])(x).serialize()
    )
    outputs = Converted(convert(litesmith, source, "--verify"))(x)
    for actual, expected in zip(outputs, jax.jit(function)(x), strict=True):
        assert_close(actual, expected)
