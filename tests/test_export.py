"""SavedModels and GraphDefs that litesmith writes, run in TensorFlow."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import test_graph_defs as graphs
from google.protobuf import text_format
from saved_models import assert_close, attempt, noise, save, serving
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from test_saved_model import holder

v1 = tf.compat.v1
X = noise(3, 4)
ROOT = Path(__file__).parent.parent


def opt(litesmith, source, *flags, name="written", emit="saved-model"):
    written = source.with_name(name)
    done = attempt(litesmith, "opt", source, *flags, "--emit", emit, "-o", written)
    assert done.returncode == 0, done.stderr
    return written


def answers(model, calls):
    loaded = tf.saved_model.load(str(model))
    return [loaded.signatures[key](**{name: tf.constant(x) for name, x in xs.items()}) for key, xs in calls]


def assert_survives(litesmith, source, calls, *flags):
    """Writes the model, and that one again. Both must answer as the source does, once it is gone."""
    expected = answers(source, calls)
    once = opt(litesmith, source, *flags)
    twice = opt(litesmith, once, name="twice")
    shutil.rmtree(source)
    for written in (once, twice):
        for actual, wanted in zip(answers(written, calls), expected, strict=True):
            assert actual.keys() == wanted.keys()
            for name, value in wanted.items():
                assert_close(actual[name].numpy(), value)
    return once


def meta_graph(model):
    return SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs[0]


def nodes(model, op):
    graph = meta_graph(model).graph_def
    inner = [node for function in graph.library.function for node in function.node_def]
    return [node for node in [*graph.node, *inner] if node.op == op]


def test_the_table_of_ops_is_tensorflow_s():
    ours = (ROOT / "crates/tf/src/schema/ops.txt").read_text().splitlines()
    assert set(ours) - set(runpy.run_path(str(ROOT / "scripts/tensorflow_ops.py"))["table"]().splitlines()) == set()


@pytest.mark.parametrize("flags", [[], ["-inline"], ["-tf-functional-control-flow-to-regions", "-inline"]])
def test_signatures_and_the_order_of_changes_to_state(litesmith, tmp_path, flags):
    module = holder(total=noise(4), calls=np.int64(7), words=["a", "", "bc" * 99], flags=[True, False])

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="rows"), tf.TensorSpec([], name="bias")])
    def push(rows, bias):
        before = module.total + 0
        for row in rows:
            module.total.assign(module.total * 0.5 + row)
        if bias > 0:
            module.calls.assign_add(1)
        return {"before": before, "after": module.total + bias, "echo": bias}

    @tf.function(input_signature=[tf.TensorSpec([], name="keep")])
    def fade(keep):
        module.total.assign(module.total * keep)
        return {"calls": module.calls + 0, "words": module.words + "!", "flags": ~module.flags}

    source = tmp_path / "saved_model"
    tf.saved_model.save(module, str(source), signatures={"push": push, "fade": fade})
    described = meta_graph(source).signature_def
    pushing = ("push", {"rows": X, "bias": np.float32(2)})
    written = assert_survives(litesmith, source, [pushing, ("fade", {"keep": np.float32(0.5)})] * 2, *flags)
    assert len(tf.saved_model.load(str(written)).variables) == 4
    assert set(meta_graph(written).signature_def) == {"push", "fade"}
    for key, signature in meta_graph(written).signature_def.items():
        assert signature.inputs == described[key].inputs and signature.method_name == described[key].method_name
        for name, output in signature.outputs.items():
            assert output.tensor_shape == described[key].outputs[name].tensor_shape


def test_ops_without_a_row_and_constants_of_every_type(litesmith, tmp_path):
    kinds = [tf.half, tf.bfloat16, tf.float64, tf.int8, tf.uint16, tf.uint64, tf.complex64, tf.bool]

    def model(x, text):
        singular, left, _ = tf.linalg.svd(x)
        words = tf.strings.split(text)
        casts = [tf.cast(tf.constant(constant), tf.float32) for constant in typed]
        return [singular, tf.abs(left), words.values, tf.dynamic_partition(x, [0, 1, 0], 2)[1], casts]

    eager = [np.float32(3), np.zeros(5, np.float32), np.arange(3, dtype=np.float32), np.arange(20, dtype=np.float32)]
    typed = [tf.cast(values, kind).numpy() for kind in kinds for values in eager]
    inputs = [X, np.array([b"a b", b"c"], object)]
    assert_survives(litesmith, save(tmp_path, model, inputs), [serving(*inputs)])


def test_a_custom_op_keeps_its_description(litesmith, tmp_path):
    source = save(tmp_path, lambda x: tf.linalg.qr(x, name="parts")[1], [X])
    graph = source / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"\x02Qr", b"\x02Zz"))
    written = opt(litesmith, opt(litesmith, source), name="twice")
    [custom] = nodes(written, "Zz")
    assert custom.attr["T"].type == tf.float32 and "full_matrices" in custom.attr
    assert f"{custom.name}:r:0" in [node.input[0] for node in nodes(written, "Identity")]


def test_checks_devices_and_compilation_stay(litesmith, tmp_path):
    def model(x):
        tf.debugging.assert_less(x, 50.0, "too large")
        with tf.device("/cpu:0"):
            return tf.function(tf.tanh, jit_compile=True)(tf.sin(x))

    written = assert_survives(litesmith, save(tmp_path, model, [X]), [serving(X)])
    assert nodes(written, "Sin")[0].device == "/device:CPU:0"
    assert any("_XlaMustCompile" in function.attr for function in meta_graph(written).graph_def.library.function)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        answers(written, [serving(X + 99)])


def test_assets_and_tables(litesmith, tmp_path):
    words, note = tmp_path / "words.txt", tmp_path / "note.txt"
    words.write_text("ant\nbee\n")
    note.write_text("read at each call")
    module = tf.Module()
    module.note = tf.saved_model.Asset(str(note))
    module.fixed = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1), -1)
    module.open = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    module.dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, -2, -3, initial_num_buckets=8)
    module.open.insert(["cow"], np.int64([5]))
    module.dense.insert(np.int64([5]), np.int64([6]))

    def model(x):
        found = module.dense.lookup(module.open.lookup(x))
        module.open.insert(x, np.int64([5, 5]))
        return module.fixed.lookup(x), found, tf.io.read_file(module.note)[None]

    x = np.array([b"bee", b"cow"], object)
    source = save(tmp_path, model, [x], owner=module)
    words.unlink()
    (source / "assets.extra").mkdir()
    (source / "assets.extra/requests").write_text("warm")
    written = assert_survives(litesmith, source, [serving(x)] * 2)
    assert (written / "assets.extra/requests").read_text() == "warm"


def test_a_batch_function_holds_its_new_settings(litesmith, tmp_path):
    module = holder(mix=noise(4, 2))
    batched = tf.nondifferentiable_batch_function(1, 8, 100)(lambda x: x @ module.mix)
    source = save(tmp_path, batched, [X], dynamic=[0], owner=module)
    settings = "-tfrt-reconfig-batch-op=tfrt-min-num-batch-threads=4 tfrt-min-max-enqueued-batches=33"
    [node] = nodes(assert_survives(litesmith, source, [serving(X)], settings), "BatchFunction")
    assert (node.attr["num_batch_threads"].i, node.attr["max_enqueued_batches"].i) == (4, 33)


def test_tensorflow_1_with_references_assets_and_tags(litesmith, tmp_path):
    (tmp_path / "words.txt").write_text("ant\nbee\n")
    source = tmp_path / "saved_model"
    with tf.Graph().as_default(), v1.Session() as session:
        word, gain = v1.placeholder(tf.string, [1]), v1.Variable(X, use_resource=False)
        fixed = v1.lookup.StaticHashTable(
            v1.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), -1
        )
        changing = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        session.run([gain.initializer, changing.insert(["bee"], [3.0])])
        y = v1.assign_add(gain, X) * tf.cast(fixed.lookup(word), tf.float32) * changing.lookup(word)
        builder = v1.saved_model.Builder(str(source))
        builder.add_meta_graph_and_variables(
            session,
            ["serve", "gpu"],
            {"serving_default": v1.saved_model.predict_signature_def({"x0": word}, {"y": y})},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    (tmp_path / "words.txt").unlink()
    written = opt(litesmith, source)
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve", "gpu"], str(written)).signature_def["serving_default"]
        for factor in (6, 9):
            assert_close(session.run(signature.outputs["y"].name, {signature.inputs["x0"].name: ["bee"]}), X * factor)


def test_state_that_cannot_be_read_is_refused(litesmith, tmp_path):
    source = tmp_path / "saved_model"
    with tf.Graph().as_default(), v1.Session() as session:
        iterator = v1.data.make_initializable_iterator(v1.data.Dataset.range(9))
        v1.add_to_collection(v1.GraphKeys.SAVEABLE_OBJECTS, tf.data.experimental.make_saveable_from_iterator(iterator))
        session.run(iterator.initializer)
        x = v1.placeholder(tf.int64, [])
        v1.saved_model.simple_save(session, str(source), {"x": x}, {"y": x + iterator.get_next()})
    done = attempt(litesmith, "opt", source, "--emit", "saved-model", "-o", tmp_path / "written")
    assert done.returncode == 1 and "its state is in the checkpoint" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["saved_model"]


def test_global_tensors_become_variables(litesmith, tmp_path):
    source = tmp_path / "model.mlir"
    source.write_text("""
        "tf_saved_model.global_tensor"() {sym_name = "sum", is_mutable, type = tensor<f32>,
                                          value = dense<1.0> : tensor<f32>} : () -> ()
        func.func @add(%x: tensor<f32> {tf_saved_model.index_path = ["x"]},
                       %sum: tensor<!tf_type.resource<tensor<f32>>> {tf_saved_model.bound_input = @sum})
                -> (tensor<f32> {tf_saved_model.index_path = ["y"]})
                attributes {tf_saved_model.exported_names = ["add"]} {
          "tf.AssignAddVariableOp"(%sum, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
          %y = "tf.ReadVariableOp"(%sum) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
          return %y : tensor<f32>
        }""")
    assert [answer["y"] for answer in answers(opt(litesmith, source), [("add", {"x": 2.0})] * 2)] == [3, 5]


def run_graph(graph_def, output, feeds):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run([node.name for node in graph_def.node if node.name in ("init", "init_all_tables")])
        return session.run(output, feeds)


graph = graphs.graph


@pytest.mark.parametrize("name", ["written.pb", "written.pbtxt"])
@pytest.mark.parametrize(
    "model", [graphs.nested_branches, graphs.nested_loops, graphs.case_by_index, graphs.scan_with_arrays]
)
def test_graph_defs(litesmith, tmp_path, graph, model, name):
    tf.identity(model(v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, [], "n")), "y")
    written = opt(litesmith, graphs.store(graph, tmp_path / "graph.pb"), name=name, emit="graphdef").read_bytes()
    ours = v1.GraphDef.FromString(written) if name.endswith(".pb") else text_format.Parse(written, v1.GraphDef())
    for n in (0, 1, 3):
        feeds = {"x:0": X, "n:0": n}
        assert_close(run_graph(ours, "y:0", feeds), run_graph(graph.as_graph_def(), "y:0", feeds))


def test_ops_with_several_lists_in_a_graph_def(litesmith, tmp_path, graph):
    features = {"a": tf.io.FixedLenFeature([2], tf.float32, [1.0, 2.0]), "b": tf.io.VarLenFeature(tf.int64)}
    parsed, gain = tf.io.parse_example(v1.placeholder(tf.string, [None], "x"), features), tf.constant(3.0)
    tf.identity(tf.nondifferentiable_batch_function(1, 8, 100)(lambda a: a * gain)(parsed["a"]), "y")
    written = opt(litesmith, graphs.store(graph, tmp_path / "graph.pb"), emit="graphdef").read_bytes()
    assert run_graph(v1.GraphDef.FromString(written), "y:0", {"x:0": [b""]}).tolist() == [[3, 6]]


def test_a_graph_def_as_a_saved_model(litesmith, tmp_path, graph):
    tf.identity(graphs.nested_loops(v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, [], "n")), "y")
    source, written = graphs.store(graph, tmp_path / "graph.pb"), tmp_path / "written"
    flags = ["--inputs", "x,n", "--outputs", "y", "--verify", "--emit", "saved-model"]
    assert "exact" in attempt(litesmith, "convert", source, *flags, "-o", written).stdout
    signature = meta_graph(written).signature_def["serving_default"]
    assert (set(signature.inputs), set(signature.outputs)) == ({"x", "n"}, {"y"})


def test_a_saved_model_as_a_graph_def(litesmith, tmp_path):
    module = holder(gain=noise(4))
    source = save(tmp_path, lambda x: x * module.gain, [X], owner=module)
    ours = v1.GraphDef.FromString(opt(litesmith, source, emit="graphdef").read_bytes())
    assert_close(run_graph(ours, "StatefulPartitionedCall:0", {"serving_default_x0:0": X}), X * noise(4))


def test_translate_keeps_switch_and_merge(litesmith, tmp_path, graph):
    tf.identity(
        graphs.loop_in_a_branch(v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, [], "n")), "y"
    )
    source, text = graphs.store(graph, tmp_path / "graph.pb"), tmp_path / "graph.mlir"
    attempt(litesmith, "translate", "-graphdef-to-mlir", "-mlir-print-debuginfo", source, "-o", text)
    ours = text_format.Parse(attempt(litesmith, "translate", "-mlir-to-graphdef", text).stdout, v1.GraphDef())
    assert {node.name: node.op for node in ours.node} == {op.name: op.type for op in graph.get_operations()}
    for n in (0, 3):
        feeds = {"x:0": X, "n:0": n}
        assert_close(run_graph(ours, "y:0", feeds), run_graph(graph.as_graph_def(), "y:0", feeds))


def test_only_another_saved_model_is_replaced_and_only_whole(litesmith, tmp_path, monkeypatch):
    source = save(tmp_path, tf.sin, [X])
    opt(litesmith, source)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis").touch()
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "other.mlir").write_text(
        "func.func @main(%x: tensor<f32>) -> tensor<f32> {%y = stablehlo.abs %x : tensor<f32> return %y : tensor<f32> }"
    )
    before = sorted(tmp_path.rglob("*"))
    for model, output, message in [
        (source, "papers", "is not a SavedModel"),
        (source, "papers/thesis", "is not a SavedModel"),
        (source, "link", "is also an input"),
        (source / "saved_model.pb", "saved_model", "is also an input"),
        (source, "saved_model/assets/new", "is inside"),
        (source, ".", "holds"),
        (tmp_path / "other.mlir", "written", "only hold TensorFlow's ops"),
    ]:
        done = attempt(litesmith, "opt", model, "--emit", "saved-model", "-o", tmp_path / output)
        assert done.returncode == 1 and message in done.stderr
        assert sorted(tmp_path.rglob("*")) == before
    assert attempt(litesmith, "opt", source, "--emit", "saved-model").returncode == 2
    monkeypatch.chdir(source)
    assert "is also an input" in attempt(litesmith, "opt", "saved_model.pb", "--emit", "saved-model", "-o", ".").stderr
