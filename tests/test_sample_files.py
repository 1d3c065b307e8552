"""Tables and sounds as samples, and samples for a model that is cut."""

import wave
from pathlib import Path

import keras
import numpy as np
import pytest
from saved_models import attempt, noise

ROWS = noise(12, 3).round(3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(*shapes, dtype="f32"):
    """A model that gives its inputs back. They are named a, b, ..."""
    types, names = [f"tensor<{shape}x{dtype}>" for shape in shapes], ",".join("abc"[: len(shapes)])
    values = [f"%{name}" for name in names.split(",")]
    arguments = ", ".join(f"{value}: {kind}" for value, kind in zip(values, types, strict=True))
    Path("echo.mlir").write_text(
        f"func.func @main({arguments}) -> ({', '.join(types)})"
        f' attributes {{tf.entry_function = {{inputs = "{names}", outputs = "{names}"}}}}'
        f" {{ return {', '.join(values)} : {', '.join(types)} }}"
    )
    return "echo.mlir"


def read(litesmith, model, data, *flags):
    done = attempt(litesmith, "run", model, "--data", data, "-o", "out.npz", *flags)
    assert done.returncode == 0, done.stderr
    with np.load("out.npz") as arrays:
        return list(arrays.values())


def refusal(litesmith, model, data, *flags):
    done = attempt(litesmith, "run", model, "--data", data, "-o", "out.npz", *flags)
    assert done.returncode == 1 and not Path("out.npz").exists(), done.stderr
    return done.stderr


def table(header="x,y,z", row="{0},{1},{2}", change=str, name="rows.csv", encoding="utf-8"):
    lines = [row.format(*map(str, values), number=number) for number, values in enumerate(ROWS)]
    Path(name).write_bytes(change("\n".join([*filter(None, [header]), *lines]) + "\n").encode(encoding))
    return name


TABLES = {
    "plain": {},
    "no header": {"header": None},
    "tabs": {"name": "rows.tsv", "change": lambda text: text.replace(",", "\t")},
    "spaces": {"header": "# x y z", "row": "{0} {1} {2}"},
    "decimal commas": {"change": lambda text: text.replace(",", ";").replace(".", ",")},
    "quoted decimal commas": {"row": '"{0}","{1}","{2}"', "change": lambda text: text.replace(".", ",")},
    "excel": {"header": "\ufeffx,y,z", "change": lambda text: text.replace("\n", "\r\n") + ",,\r\n"},
    "title": {"header": "Log of 3 May\n\nsensor,7,\n\nx,y,z"},
    "title and no header": {"header": "Log"},
    "empty rows": {"row": "{0}, {1}, {2}\n"},
    "latin-1": {"header": "°C,µT,z", "encoding": "latin-1"},
    "trailing separator": {"header": "x,y,z,", "row": "{0},{1},{2},"},
    "index of pandas": {"header": ",0,1,2", "row": "{number},{0},{1},{2}"},
    "header of pandas": {"header": "0,1,2"},
    "label by name": {"header": "Label,x,y,z", "row": "1,{0},{1},{2}"},
    "columns of text": {"header": "day,x,y,z,kind", "row": "2026-05-03 10:00,{0},{1},{2},cat"},
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it(litesmith, form):
    np.testing.assert_array_equal(read(litesmith, echo("?x3"), table(**TABLES[form]))[0], ROWS)


@pytest.mark.parametrize(
    ("flags", "order"),
    [("--columns z,x,y", [2, 0, 1]), ("--columns 2-4", [0, 1, 2]), ("--label-column t", [0, 1, 2])],
)
def test_columns_are_chosen(litesmith, flags, order):
    data = table("t,x,y,z", "{number},{0},{1},{2}")
    assert "4 columns of numbers" in refusal(litesmith, echo("?x3"), data)
    np.testing.assert_array_equal(read(litesmith, echo("?x3"), data, *flags.split())[0], ROWS[:, order])


def test_windows_of_rows(litesmith):
    np.testing.assert_array_equal(read(litesmith, echo("?x5x3"), table())[0], ROWS[:10].reshape(2, 5, 3))
    np.testing.assert_array_equal(read(litesmith, echo("1x?x3"), table())[0], ROWS[None, None])
    np.testing.assert_array_equal(read(litesmith, echo("?x6"), table(), "--window", "2")[0], ROWS.reshape(6, 6))
    labelled = table("x,y,z,label", "{0},{1},{2},b", lambda text: text.replace(",b\n", ",a\n", 5))
    np.testing.assert_array_equal(read(litesmith, echo("?x4x3"), labelled)[0], [ROWS[:4], ROWS[5:9]])


def test_a_column_for_each_input_goes_by_its_name(litesmith):
    first, second = read(litesmith, echo("?x1", "?"), table("b,other,a"))
    np.testing.assert_array_equal([first[:, 0], second], [ROWS[:, 2], ROWS[:, 0]])


@pytest.mark.parametrize(
    ("shape", "form", "words"),
    [
        ("?x6", {}, "--window 2"),
        ("?x3", {"change": lambda text: text.replace(".", ",")}, "decimal commas"),
        ("?x3", {"change": lambda text: text + "1,,3\n"}, "line 14 has no value for `y`"),
        ("?x3", {"change": lambda text: text + "1,2,n/a\n"}, "`n/a` for `z`"),
        ("?x3", {"change": lambda text: text + "1,2\n"}, "line 14 has 2 cells"),
        ("?x3", {"row": '"1,200",{1},{2}'}, "thousands"),
        ("?x3", {"header": "x,y,label"}, "`label` is taken for the labels"),
        ("?x3", {"encoding": "utf-16"}, "UTF-8"),
        ("?x3", {"row": ""}, "no rows of numbers"),
        ("?x20x3", {}, "20 rows"),
    ],
)
def test_a_table_that_is_unclear_names_the_cause(litesmith, shape, form, words):
    assert words in refusal(litesmith, echo(shape), table(**form))


def test_integer_inputs_take_only_integers(litesmith):
    assert "takes integers" in refusal(litesmith, echo("?x3", dtype="i32"), table())
    (ids,) = read(litesmith, echo("?x2", dtype="i32"), table("u,v", "{number},7"))
    assert ids.dtype == np.int32 and ids[3].tolist() == [3, 7]


def test_arrays_of_one_axis_and_of_integers(litesmith):
    np.savez("columns.npz", a=np.arange(4), b=np.arange(12).reshape(4, 3))
    first, second = read(litesmith, echo("?x1", "?x3"), "columns.npz")
    assert first.tolist() == [[0], [1], [2], [3]] and second.dtype == np.float32
    Path("out.npz").unlink()
    for shape, dtype in [((2, 784), np.uint8), ((2, 28, 28), np.int64), ((2, 8, 8, 3), np.int32)]:
        np.save("pixels.npy", np.ones(shape, dtype))
        assert "holds" in refusal(litesmith, echo("x".join(["?", *map(str, shape[1:])])), "pixels.npy")


def sound(path, frames, rate=8000):
    Path(path).parent.mkdir(exist_ok=True)
    with wave.open(path, "wb") as file:
        file.setparams((frames.shape[1], frames.itemsize, rate, 0, "NONE", ""))
        file.writeframes(frames.tobytes())


def test_sounds_are_scaled_cut_and_padded(litesmith):
    sound("clips/1.wav", np.int16([[-32768], [16384], [0], [1], [2]]))
    sound("clips/2.wav", np.uint8([[192], [0]]))
    sound("clips/3.WAV", np.int32([[2**30, 0], [2**30, 2**30]]))
    Path("clips/notes.csv").write_text("file,length\n1.wav,5\n")
    expected = [[-1, 0.5, 0], [0.5, -1, 0], [0.25, 0.5, 0]]
    assert read(litesmith, echo("?x3"), "clips")[0][:, 0].tolist() == expected
    assert read(litesmith, echo("1x2x2"), "clips/3.WAV")[0].tolist() == [[[0.5, 0], [0.5, 0.5]]]


def test_sounds_that_do_not_suit(litesmith):
    sound("clips/1.wav", np.int16([[1]]))
    assert "not one sound" in refusal(litesmith, echo("1x49x40"), "clips")
    sound("clips/2.wav", np.int16([[1]]), 44100)
    assert "44100 Hz" in refusal(litesmith, echo("?x3"), "clips")
    Path("clips/2.wav").write_bytes(b"RIFF")
    assert "2.wav" in refusal(litesmith, echo("?x3"), "clips")


def test_samples_run_through_the_part_that_is_cut_off(litesmith):
    layers = [keras.layers.Rescaling(0.01, name="scaled"), keras.layers.Dense(2)]
    keras.Sequential([keras.Input((3,), name="raw"), *layers]).save("model.keras")
    np.savez("raw.npz", raw=ROWS * 100)
    np.save("unnamed.npy", ROWS * 100)
    np.savez("inner.npz", scaled=ROWS)
    for data in "raw.npz", "unnamed.npy", "inner.npz":
        flags = "--inputs scaled --quantize int8 --verify --calibration".split()
        done = attempt(litesmith, "convert", "model.keras", "-o", "model.tflite", *flags, data)
        assert f"calibrated from {ROWS.min():.4g} to {ROWS.max():.4g}" in done.stdout, done.stderr
        assert ("cut off" in done.stderr) == (data != "inner.npz")


@pytest.mark.parametrize(
    "shape, flags",
    [
        ((4,), "--calibration rows.csv --columns z,x --window 2"),
        ((3, 2, 2), "--calibration images.npy --channels-last --raw-images --mean 120,110,100 --std 90"),
    ],
    ids=["table", "images"],
)
def test_the_printed_pipeline_reads_samples_as_convert_does(litesmith, shape, flags):
    keras.Sequential([keras.Input(shape), keras.layers.Dense(2)]).save("model.keras")
    table()
    np.save("images.npy", ROWS.clip(-1, 1).reshape(3, 3, 2, 2))
    convert = ["convert", "model.keras", "-o", "a.tflite", "--quantize", "int8", *flags.split()]
    pipeline = attempt(litesmith, *convert, "--print-pipeline").stdout.strip()
    for command in convert, ["opt", "model.keras", f"-pass-pipeline={pipeline}", "-o", "b.tflite"]:
        done = attempt(litesmith, *command)
        assert done.returncode == 0, done.stderr
    assert Path("a.tflite").read_bytes() == Path("b.tflite").read_bytes()
