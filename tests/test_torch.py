"""PyTorch programs, converted and run in LiteRT, give PyTorch's recorded answers."""

import json
import random
import subprocess
import zipfile

import numpy as np
import pytest
from conversions import Converted, assert_answers, decibels, run_command
from torch_programs import CASES, archive_of, calls, content, damaged, edited, members, single_calls

GRAPH, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
FLOAT_CASES = [case for case in CASES if case != "pt2e"]


@pytest.fixture
def command(litesmith, tmp_path):
    """Runs litesmith where `model.pt2` holds a case, or these bytes."""

    def run(case, verb, *flags, status=0):
        (tmp_path / "model.pt2").write_bytes(case if isinstance(case, bytes) else content(case))
        return run_command(litesmith, tmp_path / "model.pt2", verb, *flags, status=status)

    return run


@pytest.fixture
def convert(command, tmp_path):
    def run(case, *flags):
        command(case, "convert", *flags)
        return Converted(tmp_path / "model.tflite")

    return run


def nhwc(image):
    return image.transpose(0, 2, 3, 1).copy() if image.ndim == 4 else image


def save_samples(case, folder, arrange=lambda image: image):
    np.savez(folder / "samples.npz", np.stack([arrange(inputs[0]) for inputs, _ in calls(case)]))


@pytest.mark.parametrize("case", FLOAT_CASES)
def test_litert_gives_the_answers(convert, case):
    model = convert(case)
    for inputs, answers in calls(case):
        assert_answers(model(*inputs), answers)


@pytest.mark.parametrize("case", FLOAT_CASES)
def test_run_gives_the_answers(command, tmp_path, case):
    inputs, answers = calls(case)[0]
    np.savez(tmp_path / "in.npz", *inputs)
    command(case, "run", "--data", "in.npz", "-o", "out.npz")
    assert_answers(list(np.load(tmp_path / "out.npz").values()), answers)


@pytest.mark.parametrize("case", ["segmenter", "dynamic_segmenter"])
def test_a_convolutional_network_transposes_only_at_its_edges(convert, case):
    ops = convert(case, "--verify").ops
    assert (ops["TRANSPOSE"], ops["CONV_2D"], ops["ADD"], ops["MUL"] if case == "segmenter" else 0) == (2, 3, 1, 0)


@pytest.mark.parametrize("case", ["segmenter", "dynamic_segmenter"])
def test_channels_last_leaves_no_transpose(convert, case):
    model = convert(case, "--channels-last", "--verify")
    assert "TRANSPOSE" not in model.ops
    for inputs, answers in calls(case):
        assert_answers(model(*map(nhwc, inputs)), list(map(nhwc, answers)))


def test_channels_last_leaves_what_is_no_image(command):
    assert "no input or output is an NCHW image" in command("attention", "convert", "--channels-last", status=1)


@pytest.mark.parametrize("arrange", [nhwc, lambda image: image], ids=["nhwc", "nchw"])
def test_channels_last_takes_samples_in_either_layout(convert, tmp_path, arrange):
    save_samples("segmenter", tmp_path, arrange)
    flags = ["--quantize=int8", "--calibration=samples.npz", "--verify", "--report=report.html"]
    model, ((image,), answers) = convert("segmenter", "--channels-last", *flags), calls("segmenter")[0]
    assert decibels(model(nhwc(image))[0], nhwc(answers[0])) > 30


def test_compare_follows_the_layout_of_the_converted_model(convert, command, tmp_path):
    convert("segmenter", "--channels-last")
    save_samples("segmenter", tmp_path, nhwc)
    outputs = json.loads(command("segmenter", "compare", "model.tflite", "--data=samples.npz", "--json"))["outputs"]
    assert [output["name"] for output in outputs if output["snr_db"] > 80] == ["mask", "mean"]


def test_int32_inputs_and_outputs_leave_no_int64(convert):
    model = convert("encoder", "--io-type", "int32", "--verify")
    assert np.int64 not in model.types
    for inputs, (features, labels) in calls("encoder"):
        assert_answers(model(*map(np.int32, inputs)), [features, np.int32(labels)])


def test_int32_needs_an_int64_to_narrow(command):
    assert "has no int64 input or output" in command("segmenter", "convert", "--io-type=int32", status=1)


@pytest.mark.parametrize(
    "flags",
    [["--quantize=fp16"], ["--quantize=dynamic-int8"], ["--target=gpu"]]
    + [["--quantize", mode, "--calibration=samples.npz"] for mode in ("int8", "int16x8")]
    + [["--target", target, "--quantize=int8", "--calibration=samples.npz"] for target in ("micro",)],
    ids=" ".join,
)
def test_modes_and_targets(convert, tmp_path, flags):
    save_samples("segmenter", tmp_path)
    inputs, answers = calls("segmenter")[0]
    assert decibels(convert("segmenter", *flags)(*inputs)[0], answers[0]) > 30


def test_a_pt2e_program_gets_integer_kernels_with_no_flag(convert):
    model = convert("pt2e", "--verify")
    assert (model.ops["QUANTIZE"], model.ops["DEQUANTIZE"], model.ops["CONV_2D"], model.ops["FULLY_CONNECTED"]) == (
        1,
    ) * 4
    for inputs, (answer,) in calls("pt2e"):
        assert decibels(model(*inputs)[0], answer) > 35


@pytest.mark.parametrize(
    ("case", "op"), [("lstm", "UNIDIRECTIONAL_SEQUENCE_LSTM"), ("spelled_gelu", "GELU"), ("state", "ASSIGN_VARIABLE")]
)
def test_litert_s_own_op_is_used(convert, case, op):
    assert op in convert(case).ops


@pytest.mark.parametrize("flags", [[], ["--quantize=dynamic-int8"]])
def test_a_long_loop_takes_several_steps_in_each_turn(command, tmp_path, flags):
    text = command("long_gru", "convert", "--explain", *flags)
    assert "take_several_steps: applied" in text and "multiply_all_steps_at_once: applied" in text
    inputs, answers = calls("long_gru")[0]
    assert_answers(Converted(tmp_path / "model.tflite")(*inputs), answers)


def test_a_short_lstm_stays_a_loop_unless_a_runtime_is_named(convert):
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in convert("long_lstm").ops
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in convert("long_lstm", "--runtime-version=2.16").ops


def test_inspect_gives_the_names_and_the_dynamic_sizes(command):
    (signature,) = json.loads(command("dynamic_segmenter", "inspect", "--json"))["signatures"]
    ends = [(end["name"], end["shape"]) for end in signature["inputs"] + signature["outputs"]]
    assert ends == [("x", [None, 3, None, None]), ("mask", [None, 2, None, None]), ("mean", [None, 8])]


def test_one_input_shape_fixes_the_inputs_that_share_its_sizes(convert):
    model, (inputs, answers) = convert("encoder", "--input-shape", "x=3,4", "--verify"), calls("encoder")[1]
    assert "SHAPE" not in model.ops
    assert_answers(model(*inputs), answers)


def test_a_dynamic_axis_of_size_one_is_not_squeezed(convert):
    (_, answers), model = calls("dynamic_sizes")[0], convert("dynamic_sizes", "--input-shape=4,5")
    assert [output.shape for output in model(np.ones((4, 5), np.float32))] == [answer.shape for answer in answers]


@pytest.mark.parametrize(
    ("case", "shapes", "cause"),
    [
        ("encoder", ["x=1,16"], "axis 1 of `x` cannot be 16: the program was exported for at most 15"),
        ("encoder", ["x=1,4", "y=1,5"], "exported for 4 there, which follows from axis 1 of `x`"),
        ("dynamic_segmenter", ["1,3,9,8"], "sizes in steps of 2, such as 8 and 10"),
        ("dynamic_segmenter", ["1,3,4,8"], "at least 6"),
    ],
)
def test_input_shapes_are_held_to_the_constraints(command, case, shapes, cause):
    assert cause in command(case, "convert", *(f"--input-shape={shape}" for shape in shapes), status=1)


def test_sizes_that_python_would_treat_otherwise_get_a_warning(command):
    assert "warning" not in command("guarded", "convert", "--input-shape=1,2,9")
    text = command("guarded", "convert", "--input-shape=1,2,8", "--verify")
    assert text.count("traced where `(x.shape[2] % 3) == 0`") == 1


def test_an_op_that_needs_fixed_sizes_says_so(command, tmp_path):
    assert "fix the sizes of the inputs with `--input-shape`" in command("needs_sizes", "convert", status=1)
    command("needs_sizes", "convert", "--input-shape=2,8,6,3", "--verify")
    np.savez(tmp_path / "in.npz", np.ones((2, 8, 6, 3), np.float32))
    command("needs_sizes", "run", "--data=in.npz", "-o", "out.npz")
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["output_0"], np.ones((2, 8, 5, 5)), rtol=1e-5)
    command("needs_sizes", "compare", "model.tflite", "--data=in.npz")


def test_all_refused_ops_are_named_with_their_module_and_line(command):
    text = command("unknown_ops", "convert", status=1)
    assert "`1.linalg_pinv` (aten.linalg_pinv.atol_rtol_tensor) is not an op that litesmith converts" in text
    assert "torch_cases.py:" in text and "inverse = torch.linalg.pinv(x)" in text
    assert "`ord=nuc` is not supported" in text


def test_a_model_is_cut_at_a_module_s_path(convert):
    assert convert("unknown_ops", "--outputs", "0").ops["CONV_2D"] == 1
    assert convert("segmenter", "--outputs", "backbone.3.conv").ops["CONV_2D"] == 2


def test_training_mode_is_named(command):
    text = command("training", "convert", status=1)
    assert "`0.norm` (aten.batch_norm)" in text and "`1` (aten.dropout)" in text
    assert "exported in training mode" in text and "model.eval()" in text


def test_an_argument_that_nothing_reads_is_refused(command):
    def add_argument(program):
        program["graph_module"]["graph"]["nodes"][0]["inputs"].append({"name": "twist", "arg": {"as_int": 1}})

    assert "argument `twist` is not supported" in command(edited("segmenter", GRAPH, add_argument), "convert", status=1)


def test_a_write_to_an_input_gets_a_warning(command):
    assert "writes to its input `x`" in command("written_input", "convert")
    assert "warning" not in command("writes", "convert")


def with_pickled_weight():
    return edited("segmenter", WEIGHTS, lambda listed: listed["config"]["head.weight"].update(use_pickle=True))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (lambda: content("checkpoint"), "a PyTorch checkpoint"),
        (lambda: content("old_checkpoint"), "a PyTorch checkpoint"),
        (lambda: content("script"), "TorchScript"),
        (lambda: archive_of(members("lstm") | {"data/weights/model.pt": b"pickled"}), "before 2.9"),
        (lambda: archive_of({"serialized_exported_program.json": b"{}"}), "before 2.9"),
        (lambda: edited("lstm", GRAPH, lambda program: program["schema_version"].update(major=9)), "has version 9"),
        (
            lambda: edited("lstm", GRAPH, lambda all: all.update(schema_version={"major": 9}, graph_module=0)),
            "has version 9",
        ),
        (with_pickled_weight, "the weight `head.weight`: it is a subclass of `torch.Tensor`"),
    ],
)
def test_other_files_get_the_lines_that_make_a_good_one(command, file, cause):
    text = command(file(), "convert", status=1)
    assert cause in text and "torch.export.save(" in text


def test_damaged_files_are_refused(command):
    whole, parts = content("segmenter"), members("segmenter")
    weight = next(name for name in parts if "weight_" in name)
    at = whole.index(parts[weight])
    assert "damaged .pt2 file" in command(whole[: len(whole) // 2], "convert", status=1)
    assert "checksum differs" in command(whole[:at] + b"flip" + whole[at + 4 :], "convert", status=1)
    assert "past the end of its data" in command(archive_of(parts | {weight: parts[weight][:-4]}), "convert", status=1)
    assert "saved without its values" in command(archive_of(parts | {weight: b""}), "convert", status=1)


@pytest.mark.parametrize("case", ["shapes", "indexing", "planar_layers", "reductions"])
def test_an_op_with_a_wrong_number_converts_or_is_refused(litesmith, tmp_path, case):
    generator, parts = random.Random(0), members("shapes")
    for target, program in dict(single_calls(case)).items():
        (tmp_path / "model.pt2").write_bytes(archive_of(parts | {GRAPH: damaged(json.dumps(program), generator)}))
        done = subprocess.run(
            [litesmith, "convert", "model.pt2", "-o", "-"], cwd=tmp_path, capture_output=True, timeout=60
        )
        assert done.returncode in (0, 1) and b"panicked" not in done.stderr, f"{target}: {done.stderr}"


def test_an_archive_that_was_compressed_again_gives_the_same_file(command, tmp_path):
    command("segmenter", "convert")
    plain = (tmp_path / "model.tflite").read_bytes()
    command(archive_of(members("segmenter"), zipfile.ZIP_DEFLATED), "convert")
    assert (tmp_path / "model.tflite").read_bytes() == plain


def test_the_printed_pipeline_gives_the_same_answers(command, tmp_path):
    pipeline = command("encoder", "convert", "--print-pipeline").strip()
    command("encoder", "opt", f"-pass-pipeline={pipeline}", "-o", "replayed.tflite")
    inputs, answers = calls("encoder")[0]
    assert_answers(Converted(tmp_path / "replayed.tflite")(*inputs), answers)
