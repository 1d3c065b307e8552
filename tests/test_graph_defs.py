"""TensorFlow 1 graphs: their control flow is raised, and they are cut where the user says."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import OpResolverType
from saved_models import assert_close, attempt, convert, noise, ops_of, save
from tfl_programs import run_in_litert

v1 = tf.compat.v1


@pytest.fixture
def graph():
    """The default graph, in which loops and branches are Switch, Merge, Enter and Exit nodes."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        yield graph
    v1.enable_control_flow_v2()


def store(graph, path):
    definition = graph.as_graph_def(add_shapes=True)
    path.write_bytes(str(definition).encode() if path.suffix == ".pbtxt" else definition.SerializeToString())
    return path


def nested_branches(x, n):
    inner = lambda: tf.cond(tf.reduce_sum(x) > 0, lambda: (x * 2, n), lambda: (-x, n + 1))  # noqa: E731
    y, m = tf.cond(n > 1, inner, lambda: (x + 1, tf.constant(7)))
    return y * tf.cast(m, tf.float32)


def one_flag_for_two_branches(x, n):
    flag = n > 1
    y = tf.cond(flag, lambda: x * 2, lambda: x + 1)
    return tf.cond(flag, lambda: y * x, lambda: y - x)


def nested_loops(x, n):
    def outer(i, y):
        _, z = tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, z * 0.5 + x), (0, y))
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: z + x, lambda: tf.tanh(z))

    return tf.while_loop(lambda i, _: i < n, outer, (0, x))[1]


def loop_in_a_branch(x, n):
    return tf.cond(n > 0, lambda: tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y + x), (0, x))[1], lambda: -x)


def case_by_index(x, n):
    return tf.switch_case(n, [lambda: x + 1, lambda: x * 2, lambda: x - 3])


def scan_with_arrays(x, n):
    return tf.scan(lambda total, row: total * 0.5 + row, x) + tf.cast(n, tf.float32)


def growing_array(x, n):
    first = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x)
    rows = tf.while_loop(lambda i, _: i < n, lambda i, rows: (i + 1, rows.write(i + 2, x[0] * 2)), (0, first))[1]
    return tf.reduce_sum(rows.stack(), 0) * tf.cast(rows.size(), tf.float32)


def shuffled_array(x, n):
    return tf.TensorArray(tf.float32, 2).scatter([1, 0], tf.map_fn(tf.sin, x)).gather([n % 2, 1 - n % 2])


def table_lookup(x, n):
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([0, 3]), ["a", "b"])
    back = tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([5, 6]))
    word = v1.lookup.StaticHashTable(pairs, "c").lookup(tf.cast([n], tf.int64))
    return x * tf.cast(v1.lookup.StaticHashTable(back, -1).lookup(word), tf.float32)


MODELS = [
    nested_branches, one_flag_for_two_branches, nested_loops, loop_in_a_branch, case_by_index, scan_with_arrays,
    growing_array, shuffled_array, table_lookup,
]  # fmt: skip


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_control_flow(litesmith, tmp_path, graph, model, name):
    x, n = v1.placeholder(tf.float32, (2, 3), "x"), v1.placeholder(tf.int32, (), "n")
    y, setup = tf.identity(model(x, n), "y"), v1.tables_initializer()
    converted = convert(litesmith, store(graph, tmp_path / name), "--outputs", "y", "--verify")
    with v1.Session() as session:
        session.run(setup)
        for inputs in ([noise(2, 3) * sign, np.int32(count)] for sign in (1, -1) for count in (0, 1, 3)):
            expected = session.run(y, {x: inputs[0], n: inputs[1]})
            assert_close(run_in_litert(converted, inputs, OpResolverType.AUTO)[0], expected)


def test_an_array_that_is_read_behind_its_back_is_refused(litesmith, tmp_path, graph):
    array = tf.TensorArray(tf.float32, 1, element_shape=(3,))
    with tf.control_dependencies([array.write(0, v1.placeholder(tf.float32, (3,))).flow]):
        array.read(0, "y")
    path = store(graph, tmp_path / "graph.pb")
    done = attempt(litesmith, "convert", path, "--outputs", "y", "-o", tmp_path / "model.tflite")
    assert done.returncode == 1 and "without waiting" in done.stderr


def test_a_saved_model_with_references_and_branches(litesmith, tmp_path, graph):
    x, weights = v1.placeholder(tf.float32, (2, 3), "x"), v1.Variable(noise(3, 3), use_resource=False)
    y = tf.cond(tf.reduce_sum(x) > 0, lambda: x @ weights, lambda: x)
    builder = v1.saved_model.Builder(str(tmp_path / "saved"))
    with v1.Session() as session:
        session.run(weights.initializer)
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["phone"], signatures)
        builder.add_meta_graph(["other"])
    builder.save()
    converted = convert(litesmith, tmp_path / "saved", "--tags", "phone")
    for value in (np.abs(noise(2, 3)), -np.abs(noise(2, 3))):
        assert_close(run_in_litert(converted, [value])[0], value @ noise(3, 3) if value.sum() > 0 else value)


def test_cutting_leaves_out_what_cannot_be_converted(litesmith, tmp_path, graph):
    numbers = tf.ensure_shape(tf.strings.to_number(v1.placeholder(tf.string, (3,)), name="parse"), (3,), "numbers")
    tf.strings.as_string(tf.nn.relu(numbers, "kept"), name="spell")
    path = store(graph, tmp_path / "graph.pb")
    errors = attempt(litesmith, "convert", path, "--outputs", "spell", "-o", tmp_path / "whole.tflite").stderr
    assert "`parse`" in errors and "`spell`" in errors
    converted = convert(litesmith, path, "--inputs", "parse", "--outputs", "kept:0")
    assert_close(run_in_litert(converted, [np.float32([-1, 0, 2])])[0], np.float32([0, 0, 2]))


def test_any_model_can_be_cut(litesmith, tmp_path):
    def model(x):
        return tf.exp(tf.tanh(tf.sin(x, "first"), "second"), "third")

    source = save(tmp_path, model, [noise(3)])
    whole = convert(litesmith, source).rename(tmp_path / "whole.tflite")
    for path in (whole, source):
        converted = convert(litesmith, path, "--inputs", "first", "--outputs", "second", "--verify")
        assert ops_of(litesmith, converted) == {"tanh": 1}
        assert_close(run_in_litert(converted, [noise(3)])[0], np.tanh(noise(3)))


def node(name, op, *inputs):
    listed = "".join(f' input: "{source}"' for source in inputs)
    kinds = "".join(f' attr {{ key: "{key}" value {{ type: DT_FLOAT }} }}' for key in ("T", "dtype"))
    return f'node {{ name: "{name}" op: "{op}"{listed}{kinds} }}\n'


CHAIN = node("x", "Placeholder") + node("scores", "Relu", "x")
MISSING = 'node { name: "y" op: "PartitionedCall" attr { key: "f" value { func { name: "gone" } } } attr { key: "Tout" value { list { type: [DT_FLOAT] } } } }'  # noqa: E501


@pytest.mark.parametrize(
    ("text", "outputs", "message"),
    [
        (CHAIN, [], "--outputs scores"),
        (CHAIN, ["score"], "did you mean `scores`"),
        (CHAIN, ["scores:1"], "has no output 1"),
        (node("a", "Relu", "b") + node("b", "Relu", "a"), ["a"], "depends on its own result"),
        (node("w", "VariableV2") + node("y", "Relu", "w"), ["y"], "`w` (tf.VariableV2): it is a variable"),
        (MISSING, ["y"], "the function `gone` is not in the file"),
        (CHAIN + "node { nam: 1 }", ["scores"], "graph.pbtxt:3:8"),
        (CHAIN[:-9], ["scores"], "graph.pbtxt:2:"),
    ],
)
def test_faults_are_named(litesmith, tmp_path, text, outputs, message):
    (path := tmp_path / "graph.pbtxt").write_text(text)
    flags = [f"--outputs={name}" for name in outputs]
    done = attempt(litesmith, "convert", path, "-o", tmp_path / "model.tflite", *flags)
    assert done.returncode == 1 and message in done.stderr


def test_text_may_hold_messages_that_are_not_read(litesmith, tmp_path):
    unread = r'debug_info { files: "}\"" traces < key: "x" > } library { registered_gradients: [{ a: 1 }, { b {} }] }'
    (path := tmp_path / "graph.pbtxt").write_text(CHAIN + unread)
    assert ops_of(litesmith, convert(litesmith, path, "--outputs", "scores", "--input-shape", "x=3")) == {"relu": 1}


def test_text_may_be_saved_by_a_windows_editor(litesmith, tmp_path):
    (path := tmp_path / "graph.pbtxt").write_bytes(("\ufeff# mine\n" + CHAIN).replace("\n", "\r\n").encode())
    assert ops_of(litesmith, convert(litesmith, path, "--outputs", "scores", "--input-shape", "x=3")) == {"relu": 1}
