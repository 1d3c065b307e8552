"""Outputs that cannot be written, paths that lead elsewhere, and text as people save it."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from saved_models import attempt
from tensorflow.core.protobuf import saved_model_pb2

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit, setpriv and /dev/full")
STROKES = Path(__file__).parent.parent / "examples/strokes"
WRITERS = [
    "convert saved_model -o out/model.tflite",
    "convert saved_model -o out/model.tflite --quantize int8 --calibration samples.npz --report out/report.html",
    "calibrate saved_model --calibration samples.npz -o out/model.stats",
    "run saved_model --data samples.npz -o out/results.npz",
    "opt saved_model -o out/model.mlir",
    "opt saved_model -o out/model.mlirbc",
    "opt saved_model --emit graphdef -o out/model.pb",
    "opt saved_model --emit saved-model -o out/model",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(STROKES, tmp_path, dirs_exist_ok=True)
    np.savez(tmp_path / "samples.npz", image=np.load(STROKES / "samples.npz")["image"][:16])
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def one_line(command, **streams):
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **streams)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk(litesmith, command):
    """A limit on the size of files fails a write halfway, as a full disk does."""
    message = one_line(["prlimit", "--fsize=300", litesmith, *command.split()])
    assert "cannot write" in message and "File too large" in message and not os.listdir("out")


@pytest.mark.parametrize("command", WRITERS)
def test_a_read_only_folder(litesmith, command):
    os.chmod("out", 0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    message = one_line([*as_user, litesmith, *command.split()])
    assert "cannot write `out/" in message and "Permission denied" in message


@pytest.mark.parametrize("command", ["inspect saved_model", "opt saved_model", "completions bash"])
def test_standard_output_that_is_closed_or_full(litesmith, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        assert "Broken pipe" in one_line([litesmith, *command.split()], stdout=closed)
        assert "No space left" in one_line([litesmith, *command.split()], stdout=full)
        assert subprocess.run([litesmith, *command.split()], stdout=closed, stderr=closed).returncode == 1


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("run saved_model --data samples.npz -o out/../samples.npz", "also an input"),
        ("run saved_model --data samples.npz -o link", "also an input"),
        ("run saved_model --data samples.npz -o saved_model/saved_model.pb", "also an input"),
        ("run saved_model --data . -o samples.npz", "also an input"),
        ("opt saved_model/saved_model.pb -o saved_model/variables/variables.index", "also an input"),
        ("calibrate saved_model --calibration serve=samples.npz -o samples.npz", "also an input"),
        ("convert saved_model -o a.tflite --calibration samples.npz --report ./a.tflite", "two outputs"),
    ],
)
def test_an_output_that_is_an_input(litesmith, folder, command, text):
    os.symlink("samples.npz", "link")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert text in one_line([litesmith, *command.split()])
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("other", ["out/../a.tflite", "here/a.tflite", "dangling", "hard"])
@pytest.mark.parametrize("flag", ["--report", "--save-recipe"])
def test_two_outputs_that_are_one_file(litesmith, flag, other):
    os.symlink(".", "here")
    os.symlink("a.tflite", "dangling")
    if other == "hard":
        Path("a.tflite").touch()
        os.link("a.tflite", "hard")
    before = sorted(os.listdir())
    command = "convert saved_model -o a.tflite --quantize int8 --calibration samples.npz"
    assert "two outputs" in one_line([litesmith, *command.split(), flag, other])
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "command",
    [
        "convert saved_model --emit tflite --verify --explain -o",
        "convert saved_model -o a.tflite --quantize weight-int8 --save-recipe",
        "calibrate saved_model --calibration samples.npz -o",
        "run saved_model --data samples.npz -o",
        "compare saved_model saved_model --data samples.npz --report",
        "opt saved_model -o",
    ],
)
def test_standard_output_holds_nothing_but_the_file(litesmith, command):
    command = [litesmith, *command.split()]
    subprocess.run([*command, "plain"], check=True)
    expected = Path("plain").read_bytes()
    for name in ("-", "/dev/stdout"):
        assert subprocess.run([*command, name], check=True, capture_output=True).stdout == expected
        Path("log").write_bytes(b"earlier")
        with open("log", "ab") as log:
            subprocess.run([*command, name], check=True, stdout=log)
        assert Path("log").read_bytes() == b"earlier" + expected
    assert not Path("-").exists()


def test_standard_output_takes_one_file(litesmith):
    command = [litesmith, "convert", "saved_model", "-o", "-"]
    assert subprocess.run(command, check=True, capture_output=True).stdout[4:8] == b"TFL3"
    assert "two outputs" in one_line([*command, "--quantize", "weight-int8", "--save-recipe", "/dev/stdout"])
    assert "is a folder" in one_line([*command, "--emit", "saved-model"])


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_saved_model_replaces_only_the_files_of_the_old_one(litesmith, vocabulary):
    mine = dict.fromkeys([".git/HEAD", "notes.md", "variables/notes.md", "assets/labels.txt"], b"mine")
    for name, content in mine.items():
        Path("model", name).parent.mkdir(exist_ok=True)
        Path("model", name).write_bytes(content)
    assert {"assets/words.txt", "fingerprint.pb"} <= contents("model").keys()
    for output in ("fresh", "model"):
        assert attempt(litesmith, "convert", "saved_model", "--emit", "saved-model", "-o", output).returncode == 0
    assert contents("model") == contents("fresh") | mine


def test_a_saved_model_that_cannot_be_placed_leaves_the_old_one(litesmith, vocabulary):
    shutil.copytree("saved_model", "old")
    Path("old/assets/words.txt").mkdir(parents=True)
    before = contents("old")
    assert "is in the way" in one_line([litesmith, "convert", "model", "--emit", "saved-model", "-o", "old"])
    assert contents("old") == before


def test_a_saved_model_leaves_what_the_old_one_links_to(litesmith, vocabulary):
    Path("model/variables").rename("shared")
    Path("model/variables").symlink_to("../shared")
    before = contents("shared")
    assert attempt(litesmith, "convert", "saved_model", "--emit", "saved-model", "-o", "model").returncode == 0
    assert contents("shared") == before != contents("model/variables")


def test_paths_that_are_not_utf8(litesmith):
    os.rename("saved_model", b"\xff model")
    for command in [
        [b"convert", b"--saved_model_dir=\xff model", b"--output_file", b"\xff.tflite"],
        [b"translate", b"--tflite-flatbuffer-to-mlir", b"\xff.tflite", b"-o=\xff.mlir"],
        [b"opt", b"\xff.mlir", b"-o", b"\xfe.tflite"],
    ]:
        subprocess.run([litesmith, *command], check=True)
    assert Path(os.fsdecode(b"\xfe.tflite")).read_bytes()[4:8] == b"TFL3"


def test_pipes_and_links_are_written_through(litesmith):
    os.mkfifo("pipe.tflite")
    Path("saved_model/model.tflite").touch()
    os.symlink("saved_model/model.tflite", "link.tflite")
    received = []
    (reader := threading.Thread(target=lambda: received.append(Path("pipe.tflite").read_bytes()), daemon=True)).start()
    for output in ("pipe.tflite", "link.tflite"):
        assert attempt(litesmith, "convert", "saved_model", "-o", output).returncode == 0
    reader.join(30)
    assert Path("pipe.tflite").is_fifo() and Path("link.tflite").is_symlink()
    assert received == [Path("saved_model/model.tflite").read_bytes()]


@pytest.fixture
def vocabulary():
    """A model whose table comes from an asset."""
    Path("words.txt").write_text("secret\n")
    owner = tf.Module()
    lines = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
    owner.table = tf.lookup.StaticHashTable(lines, -1)
    find = tf.function(owner.table.lookup).get_concrete_function(tf.TensorSpec([1], tf.string))
    tf.saved_model.save(owner, "model", signatures=find)
    return Path("model")


@pytest.mark.parametrize("absolute", [False, True])
def test_an_assets_name_stays_in_the_folder(litesmith, vocabulary, absolute):
    saved = saved_model_pb2.SavedModel.FromString((vocabulary / "saved_model.pb").read_bytes())
    saved.meta_graphs[0].asset_file_def[0].filename = os.path.abspath("words.txt") if absolute else "../../words.txt"
    (vocabulary / "saved_model.pb").write_bytes(saved.SerializeToString())
    assert "outside the model's folder" in one_line([litesmith, "convert", vocabulary, "-o", "model.tflite"])


@pytest.mark.parametrize("part", ["assets/words.txt", "assets", "variables/variables.data-00000-of-00001"])
def test_links_and_pipes_in_a_model(litesmith, folder, vocabulary, part):
    (vocabulary / part).rename("elsewhere")
    (vocabulary / part).symlink_to(folder / "elsewhere")
    assert "leads outside" in attempt(litesmith, "convert", vocabulary, "-o", "model.tflite").stderr
    (vocabulary / part).unlink()
    os.mkfifo(vocabulary / part)
    assert "not a plain file" in one_line([litesmith, "convert", vocabulary, "-o", "model.tflite"], timeout=60)


def test_a_model_whose_files_are_links_into_a_cache(litesmith, folder, vocabulary):
    for index, path in enumerate([path for path in vocabulary.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(folder / "out" / str(index)))
    assert attempt(litesmith, "convert", vocabulary, "-o", "model.tflite").returncode == 0
    assert b"secret" in Path("model.tflite").read_bytes()


MLIR = """// A comment
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.sine %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""
GRAPH = """# A comment
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 2 } } } } }
node { name: "y" op: "Relu" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""
RECIPE = (
    'version = 1\nmode = "dynamic-int8"\n[[layers]]\nop = "conv_2d"\nmode = "weight-int8"\ngranularity = "tensor"\n'
)


def converted(litesmith, content, *arguments):
    Path("text").write_bytes(content)
    done = attempt(litesmith, "convert", *arguments, "-o", "model.tflite")
    return Path("model.tflite").read_bytes() if done.returncode == 0 else done.stderr


@pytest.mark.parametrize(
    ("text", "arguments"),
    [(MLIR, ["text"]), (GRAPH, ["text", "--outputs", " y "]), (RECIPE, ["saved_model", "--recipe", "text"])],
    ids=["mlir", "pbtxt", "recipe"],
)
def test_text_as_editors_save_it(litesmith, text, arguments):
    clean = converted(litesmith, text.encode(), *arguments)
    assert isinstance(clean, bytes), clean
    variants = [text.replace("\n", "\r\n"), "\ufeff" + text, "\n" + text.replace(" ", " \t").rstrip()]
    for variant in variants + [text.replace("\n", "\r")] * (text != RECIPE):
        assert converted(litesmith, variant.encode(), *arguments) == clean
    assert "UTF-8" in converted(litesmith, text.encode("utf-16"), *arguments)


def test_words_in_any_letter_case(litesmith):
    shouted = '"'.join(f" {part.upper()}" if at % 2 else part for at, part in enumerate(RECIPE.split('"')))
    arguments = ["saved_model", "--recipe", "text"]
    clean = converted(litesmith, RECIPE.encode(), *arguments)
    assert isinstance(clean, bytes) and converted(litesmith, shouted.encode(), *arguments) == clean
    assert converted(litesmith, RECIPE.encode(), *arguments, "--quantize", "Dynamic-INT8", "--emit", "TFLite") == clean


def test_names_cannot_drive_the_terminal(litesmith):
    Path("model.mlir").write_text(r"""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> attributes {tf.entry_function = {inputs = "\1B[2J"}} {
          %y = "tfl.sin"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("\1B[2J")
          %z = "tfl.relu"(%y) : (tensor<2xf32>) -> tensor<2xf32> loc("\1B[2J")
          %w = "tfl.relu"(%z) : (tensor<2xf32>) -> tensor<2xf32> loc("\1B[2J")
          return %w : tensor<2xf32>
        }""")
    convert = "convert model.mlir -o model.tflite "
    quantize = convert + "--quantize int8 --default-ranges=-1,1"
    for command in ("inspect model.mlir", convert + "--explain", convert + "--input-shape a=1", quantize):
        done = attempt(litesmith, *command.split())
        assert "[2J" in done.stdout + done.stderr and "\x1b" not in done.stdout + done.stderr, command


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_completions(litesmith):
    script = f"""source <({litesmith} completions bash)
        COMP_WORDS=(litesmith convert --quant) COMP_CWORD=2
        _litesmith litesmith --quant convert
        echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], text=True) == "--quantize\n"
