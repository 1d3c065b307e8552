"""The fuzzers' seeds for Keras files, tables and sounds."""

import io
import json
import wave
import zipfile

import keras
import tf_keras
from keras_cases import CASES, build

# Their configs are long, and mutations would seldom meet a setting that matters.
NOISE = ("_initializer", "_regularizer", "_constraint", "build_config", "compile_config", "registered_name")


def slimmed(entries):
    return {key: value for key, value in entries.items() if not key.endswith(NOISE)}


def configs(companions):
    """Each starts with the number of the folder that has its weights."""
    models = [
        build(k, name)[0] for name, case in CASES.items() for k in (tf_keras, keras) if int(k.__version__[0]) in case[1]
    ]
    for number, model in enumerate(models):
        model.save(path := companions / "seed.keras")
        zipfile.ZipFile(path).extractall(folder := companions / f"keras/{number}")
        config = json.loads((folder / "config.json").read_text(), object_hook=slimmed)
        yield bytes([number]) + json.dumps(config, separators=(",", ":")).encode()


def files(companions):
    for k in keras, tf_keras:
        for name in "seed.keras", "seed.h5":
            k.Sequential([k.Input((2,)), k.layers.Dense(2, "relu")]).save(companions / name)
            yield (companions / name).read_bytes()


def samples(companions):
    kind = "tensor<?x2x2xf32>"
    (companions / "sequence.mlir").write_text(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}")
    yield from (b"Log\n,x,y,label\n0,1.5,2,a\n1,3,4e1,a\n", b'0;1\r\n"1,5";2\r\n3;4\r\n;\r\n')
    for width in 1, 2, 3:
        with wave.open(sound := io.BytesIO(), "wb") as file:
            file.setparams((2, width, 8000, 0, "NONE", ""))
            file.writeframes(bytes(range(36)))
        yield sound.getvalue()
