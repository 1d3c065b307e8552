"""Threads, progress, interruptions, and inputs that change during a run."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def model(tmp_path):
    weights = np.random.default_rng(0).standard_normal((256, 512), np.float32).tobytes().hex()
    path = tmp_path / "model.mlir"
    path.write_text(f"""
        func.func @main(%x: tensor<64x256xf32>) -> tensor<64x512xf32> {{
          %w = stablehlo.constant dense<"0x{weights}"> : tensor<256x512xf32>
          %y = stablehlo.dot %x, %w : (tensor<64x256xf32>, tensor<256x512xf32>) -> tensor<64x512xf32>
          return %y : tensor<64x512xf32>
        }}""")
    return path


@pytest.mark.parametrize("mode", ["int8", "dynamic-int4"])
def test_the_output_does_not_depend_on_threads(litesmith, model, tmp_path, mode):
    samples = tmp_path / "samples.npz"
    np.savez(samples, np.random.default_rng(1).standard_normal((12, 64, 256), np.float32))
    outputs = {threads: tmp_path / f"{threads}.tflite" for threads in ("1", "5")}
    for threads, output in outputs.items():
        flags = ["--quantize", mode, "--calibration", samples, "--threads", threads]
        subprocess.run([litesmith, "convert", model, "-o", output, *flags], check=True)
    assert outputs["1"].read_bytes() == outputs["5"].read_bytes()


def test_progress_shows_only_on_a_terminal(litesmith, model, tmp_path):
    command, environment = [litesmith, "convert", model, "-o", tmp_path / "out.tflite"], {"TERM": "xterm"}
    assert b"pass 1/" not in subprocess.run(command, env=environment, capture_output=True, check=True).stderr
    screen, terminal = pty.openpty()
    subprocess.run(command, env=environment, stderr=terminal, check=True)
    assert b"pass 1/" in os.read(screen, 1 << 16)


IN_PYTHON = """
import sys, litesmith
try:
    litesmith.convert(sys.argv[1], sys.argv[2], quantize="int8", calibration=sys.argv[3])
except litesmith.Error as error:
    sys.exit(str(error))
"""


@pytest.fixture(params=["command", "python"])
def start(request, litesmith, package, model, tmp_path):
    """Starts a slow conversion, and returns its process as soon as the output is open."""
    source, samples, output = tmp_path / "model.tflite", tmp_path / "samples.npz", tmp_path / "out/model.tflite"
    subprocess.run([litesmith, "convert", model, "-o", source], check=True)
    np.savez(samples, np.random.default_rng(1).standard_normal((200, 64, 256), np.float32))
    output.parent.mkdir()
    command = {
        "command": [litesmith, "convert", source, "-o", output, "--quantize", "int8", "--calibration", samples],
        "python": [sys.executable, "-c", IN_PYTHON, source, output, samples],
    }[request.param]
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1]), "TMPDIR": str(output.parent)}

    def started(*prefix):
        process = subprocess.Popen([*prefix, *command], env=environment, cwd=tmp_path, stderr=subprocess.PIPE)
        while not any(output.parent.glob(".litesmith-*")) and process.poll() is None:
            time.sleep(0.001)
        return process

    return started


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_an_interruption_leaves_no_file(start, tmp_path, interruption):
    process = start("env", "--default-signal")
    process.send_signal(interruption)
    process.communicate()
    assert process.returncode == -interruption
    assert not os.listdir(tmp_path / "out")


def test_a_hangup_is_ignored_under_nohup(start, tmp_path):
    process = start("nohup")
    process.send_signal(signal.SIGHUP)
    process.communicate()
    assert process.returncode == 0 and os.listdir(tmp_path / "out") == ["model.tflite"]


def shrink(path):
    os.truncate(path, 100)


def overwrite_and_keep_the_time(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(64))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", [shrink, overwrite_and_keep_the_time])
@pytest.mark.parametrize("name", ["model.tflite", "samples.npz"])
def test_an_input_that_changes_is_an_error(start, tmp_path, name, change):
    process = start()
    change(tmp_path / name)
    _, message = process.communicate()
    assert process.returncode == 1 and f"{name}` changed while" in message.decode()
    assert not os.listdir(tmp_path / "out")
