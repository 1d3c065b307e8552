"""What a SavedModel can hold: signatures, checkpoints, state and control flow."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers
from saved_models import assert_same_answers, attempt, check, convert, inspect, noise, ops_of, save, serving

v1 = tf.compat.v1
X = noise(3, 4)


def holder(**values):
    module = tf.Module()
    for name, value in values.items():
        setattr(module, name, tf.Variable(value))
    return module


def test_signatures_keep_their_names_and_share_state(litesmith, tmp_path):
    module = holder(total=np.zeros(4, np.float32), gain=noise(4))

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="rows"), tf.TensorSpec([], name="bias")])
    def push(rows, bias):
        module.total.assign_add(tf.reduce_sum(rows, 0))
        return {"scaled": module.total * module.gain, "echo": bias}

    @tf.function(input_signature=[tf.TensorSpec([], name="keep")])
    def fade(keep):
        return {"total": module.total.assign(module.total * keep)}

    source = tmp_path / "saved_model"
    tf.saved_model.save(module, str(source), signatures={"push": push, "fade": fade})
    pushing = ("push", {"rows": X, "bias": np.float32(2)})
    calls = [pushing, pushing, ("fade", {"keep": np.float32(0.5)}), pushing]
    assert_same_answers(convert(litesmith, source, "--verify"), source, calls)


def test_variables_with_one_name_keep_their_own_values(litesmith, tmp_path):
    module = holder(a=noise(4), b=noise(4, seed=1), unused=noise(5))
    check(litesmith, tmp_path, lambda x: x * module.b + module.a, [X], owner=module)


def test_a_checkpoint_in_shards_with_sliced_tensors(litesmith, tmp_path):
    module = holder(table=noise(70, 4), mix=noise(4, 90))
    shards = tf.train.experimental.MaxShardSizePolicy(max_shard_size=500)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=shards)
    source = save(
        tmp_path,
        lambda x: tf.matmul(x, module.table, transpose_b=True)[:, -4:] @ module.mix,
        [X],
        owner=module,
        options=options,
    )
    assert len(list((source / "variables").glob("*.data-*"))) > 4
    assert_same_answers(convert(litesmith, source), source, [serving(X)])


@pytest.mark.parametrize("use_resource", [False, True], ids=["references", "resources"])
def test_tensorflow_1(litesmith, tmp_path, use_resource):
    source = tmp_path / "saved_model"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4])
        parts = v1.fixed_size_partitioner(2)
        weights = v1.get_variable("w", [4, 3], use_resource=use_resource, partitioner=parts)
        y = tf.nn.relu(x @ weights + v1.get_variable("b", [3], use_resource=use_resource))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(source), {"x0": x}, {"y0": y})
    model = convert(litesmith, source, "--verify")
    assert_same_answers(model, source, [serving(X)])
    assert ops_of(litesmith, model) == {"fully_connected": 1}


def test_branches(litesmith, tmp_path):
    def choose(x, n):
        sign = tf.cond(n > 1, lambda: (x + 1, x), lambda: (x[:1] * 2, -x))
        return sign, tf.switch_case(n, [lambda: x * x, lambda: tf.tanh(x), lambda: x - 3])

    check(litesmith, tmp_path, choose, [X, np.int32(0)], more=[[X, np.int32(n)] for n in (1, 2, 7, -1)])


def test_nested_loops_and_a_value_that_grows(litesmith, tmp_path):
    def grow(x, n):
        rows = x[:1]
        for i in tf.range(n):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(rows, tf.TensorShape([None, 4]))])
            row = x[0]
            for _ in tf.range(i):
                row = tf.tanh(row) * 1.5
            rows = tf.concat([rows, row[None]], 0)
        return rows

    check(litesmith, tmp_path, tf.function(grow), [X, np.int32(3)], more=[[X, np.int32(0)], [X, np.int32(5)]])


def test_a_short_loop_is_unrolled_and_a_long_one_is_not(litesmith, tmp_path):
    for turns, loops in ((3, 0), (500, 1)):

        def repeat(x, turns=turns):
            return tf.while_loop(lambda i, _: i < turns, lambda i, y: (i + 1, tf.tanh(y) + x), (0, x))[1]

        assert ops_of(litesmith, check(litesmith, tmp_path, repeat, [X])).get("while", 0) == loops


@pytest.mark.parametrize("dynamic", [(), (0, 1)], ids=["fixed", "dynamic"])
def test_tensor_arrays(litesmith, tmp_path, dynamic):
    def arrays(x):
        growing = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(tf.shape(x)[0]):
            growing = growing.write(2 * i, x[i, 1:] * 2)
        given = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
        scanned = tf.scan(lambda total, row: total * 0.5 + row, x)
        return (
            growing.stack(),
            growing.size(),
            given.gather([1, 0]),
            given.read(1),
            given.concat(),
            scanned,
            tf.map_fn(tf.sort, x),
        )

    check(litesmith, tmp_path, tf.function(arrays), [X], dynamic, more=[[noise(5, 2)]] if dynamic else [])


def table(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def test_tables(litesmith, tmp_path):
    module = tf.Module()
    module.words = table(["cat", "dog"], np.int64([4, 7]), -1)
    module.names = table(np.int64([4, 7]), ["Katze", "Hund"], "?")
    module.weights = table(np.int64([7, -1]), np.float32([0.5, 2.0]), 9.0)

    def look_up(words):
        ids = module.words.lookup(words)
        return ids, module.names.lookup(ids), module.weights.lookup(ids), module.words.size()

    words = np.array([b"dog", b"bird", b"cat"])
    source = save(tmp_path, look_up, [tf.constant(words)], owner=module)
    assert_same_answers(convert(litesmith, source), source, [serving(words)])


def test_a_vocabulary_file(litesmith, tmp_path):
    (tmp_path / "words.txt").write_bytes(b"the\r\ncat\nsat\n")
    index, module = tf.lookup.TextFileIndex, tf.Module()
    lines = tf.lookup.TextFileInitializer(
        str(tmp_path / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module.words = tf.lookup.StaticHashTable(lines, -1)
    words = np.array([b"sat", b"the", b"mat"])
    source = save(tmp_path, module.words.lookup, [tf.constant(words)], owner=module)
    assert_same_answers(convert(litesmith, source), source, [serving(words)])


def test_a_batch_function_is_inlined(litesmith, tmp_path):
    module = holder(weights=noise(4, 2))
    batched = tf.nondifferentiable_batch_function(1, 8, 100)(lambda x: x @ module.weights)
    assert ops_of(litesmith, check(litesmith, tmp_path, batched, [X], (0,), module)) == {"fully_connected": 1}


def test_run_and_inspect_take_a_saved_model(litesmith, tmp_path):
    module = holder(weights=noise(4, 2))
    source = save(tmp_path, lambda x: tf.tanh(x @ module.weights), [X], (0,), module)
    found = inspect(litesmith, source)
    assert found["ops"] == {"tf.MatMul": 1, "tf.Tanh": 1}
    assert found["signatures"][0]["outputs"][0]["shape"] == [None, 2]
    for data in (X, noise(5, 3, 4)):
        np.savez(tmp_path / "in.npz", x0=data)
        assert (
            attempt(litesmith, "run", source, "--data", tmp_path / "in.npz", "-o", tmp_path / "out.npz").returncode == 0
        )
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y0"], np.tanh(data @ noise(4, 2)), atol=1e-5)


def test_an_unknown_op_is_kept_with_its_attributes(litesmith, tmp_path):
    source = save(tmp_path, lambda x: tf.linalg.svd(x, full_matrices=True)[1], [X])
    model = schema.ModelT.InitFromPackedBuf(convert(litesmith, source, "--allow-custom-ops").read_bytes())
    op = model.subgraphs[0].operators[-1]
    assert model.operatorCodes[op.opcodeIndex].customCode == b"Svd"
    assert flexbuffers.Loads(bytes(op.customOptions)) == {"T": 0, "compute_uv": True, "full_matrices": True}


def test_the_detection_placeholder_becomes_litert_s_kernel(litesmith, tmp_path):
    counts = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 1}
    numbers = {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5, **{f"{axis}_scale": 1.0 for axis in "yxhw"}}
    entries = [
        f'attr {{ key: "{key}" value {{ {"i" if key in counts else "f"}: {value} }} }}'
        for key, value in (counts | numbers).items()
    ]

    @tf.function(experimental_implements=" ".join(['name: "TFLite_Detection_PostProcess"', *entries]))
    def placeholder(boxes, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    anchors = np.float32([[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 1], [5.5, 5.5, 1, 1]])
    inputs = [np.zeros((1, 3, 4), np.float32), np.float32([[[0, 0.9], [0, 0.8], [0, 0.7]]])]
    model = convert(
        litesmith, save(tmp_path, lambda boxes, scores: placeholder(boxes, scores, tf.constant(anchors)), inputs)
    )
    found = Interpreter(str(model)).get_signature_runner()(**serving(*inputs)[1])
    np.testing.assert_allclose(found["y0"], [[[0, 0, 1, 1], [5, 5, 6, 6]]])


def test_assertions_and_prints_leave_nothing(litesmith, tmp_path):
    def careful(x):
        tf.print("x is", x, output_stream="file://" + str(tmp_path / "log"))
        tf.debugging.assert_less(x, 100.0, message=tf.strings.as_string(x[0, 0]))
        return tf.debugging.check_numerics(tf.tanh(x), "not finite")

    assert ops_of(litesmith, check(litesmith, tmp_path, careful, [X])) == {"tanh": 1}


def test_a_shape_that_does_not_fit_the_state_is_refused(litesmith, tmp_path):
    module = holder(last=np.zeros((3, 4), np.float32))
    source = save(tmp_path, lambda x: module.last.assign(x) * 2, [X], (0,), module)
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "model.tflite", "--input-shape", "x0=5,4")
    assert "the variable is float32[3, 4], but is given float32[5, 4]" in done.stderr
