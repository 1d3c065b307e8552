"""Repairs, error budgets, recipes, and finding the layer at fault."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from quantized_models import GAINS, Case, cnn, images, tensor_types
from saved_models import attempt, convert, noise, ops_of


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("uneven"), lambda x: cnn(x, GAINS), images(64, 1), images(32, 2))


def int8(litesmith, case, *flags):
    return convert(litesmith, case.source, "--quantize", "int8", "--calibration", case.data, *flags)


def test_repairs_add_no_ops_and_save_uneven_channels(litesmith, uneven):
    fast = int8(litesmith, uneven, "--fast", "--min-snr=none")
    plain, ops = uneven.decibels(fast), ops_of(litesmith, fast)
    repaired = int8(litesmith, uneven)
    assert plain < 15 and uneven.decibels(repaired) > 30
    assert ops_of(litesmith, repaired) == ops


def test_samples_improve_4_bit_weights(litesmith, uneven):
    plain, repaired = (
        uneven.decibels(convert(litesmith, uneven.source, "--quantize", "dynamic-int4", *flags))
        for flags in ([], ["--calibration", uneven.data])
    )
    assert repaired > plain + 1


@pytest.mark.parametrize("last_are_alike", [True, False])
def test_a_repair_that_harms_unseen_samples_is_skipped(litesmith, tmp_path, last_are_alike):
    random = np.random.default_rng(0)
    weights, directions = (random.standard_normal(shape, np.float32) for shape in [(128, 64), (48, 128)])
    correlated = random.standard_normal((256, 4, 48), np.float32) @ directions / 7
    last = correlated[128:] if last_are_alike else random.standard_normal((128, 4, 128), np.float32)
    case = Case(tmp_path, lambda x: tf.matmul(x, weights), np.concatenate([correlated[:128], last]), last)
    plain = case.decibels(convert(litesmith, case.source, "--quantize=dynamic-int4"))
    model, flags = tmp_path / "m.tflite", ["--quantize=dynamic-int4", "--calibration", case.data]
    notes = attempt(litesmith, "convert", case.source, "-o", model, *flags).stderr
    assert ("rounding the weights to suit the samples" in notes) != last_are_alike
    assert case.decibels(model) > plain + (1 if last_are_alike else -0.1)


def test_compare_names_the_layer_in_another_converters_file(litesmith, uneven, tmp_path):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(uneven.source))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in uneven.samples)
    (model := tmp_path / "theirs.tflite").write_bytes(converter.convert())
    np.savez(tmp_path / "unseen.npz", x0=uneven.unseen)
    found = json.loads(
        attempt(litesmith, "compare", uneven.source, model, "--data", tmp_path / "unseen.npz", "--json").stdout
    )
    assert found["outputs"][0]["snr_db"] == pytest.approx(uneven.centred_decibels(model), abs=0.5)
    assert found["layers"][0]["op"].endswith("conv_2d")
    assert "uneven channels" in {layer["cause"] for layer in found["layers"][:3]}


def test_an_error_budget_is_met_and_its_recipe_repeats_it(litesmith, uneven, tmp_path):
    wanted, recipe = uneven.centred_decibels(int8(litesmith, uneven)) + 5, tmp_path / "recipe.toml"
    model = int8(litesmith, uneven, "--min-snr", wanted, "--save-recipe", recipe)
    found = model.read_bytes()
    assert uneven.centred_decibels(model) > wanted - 1.5 and "int16" in tensor_types(model)
    assert convert(litesmith, uneven.source, "--recipe", recipe, "--calibration", uneven.data).read_bytes() == found

    flags = "--quantize=int8", "--calibration", uneven.data, "--min-snr=90"
    done = attempt(litesmith, "convert", uneven.source, "-o", tmp_path / "m.tflite", *flags)
    assert done.returncode == 1 and "the best" in done.stderr and not (tmp_path / "m.tflite").exists()


def test_recipes(litesmith, uneven, tmp_path):
    def with_recipe(text):
        (recipe := tmp_path / "recipe").write_text(text)
        return attempt(
            litesmith,
            "convert",
            uneven.source,
            "-o",
            tmp_path / "m.tflite",
            "--recipe",
            recipe,
            "--calibration",
            uneven.data,
        )

    start = 'version = 1\nmode = "int8"\n[[layers]]\nmode = "float"\n'
    assert (
        "recipe" in (kept := with_recipe(start + 'op = "fully_connected"').stderr) and "(tfl.fully_connected)" in kept
    )
    assert uneven.decibels(tmp_path / "m.tflite") > 30
    assert "did you mean `pointwise`" in with_recipe(start + 'name = "piontwise"').stderr
    assert "version 2" in with_recipe("version = 2").stderr

    config = {"weight_tensor_config": {"num_bits": 8, "granularity": "CHANNELWISE"}, "compute_precision": "INTEGER"}
    entry = {
        "regex": ".*",
        "operation": "FULLY_CONNECTED",
        "algorithm_key": "min_max_uniform_quantize",
        "op_config": config,
    }
    assert with_recipe(json.dumps([entry])).returncode == 0
    assert "int8" in tensor_types(tmp_path / "m.tflite") and uneven.decibels(tmp_path / "m.tflite") > 36


def test_the_report_keeps_names_as_text(litesmith, tmp_path):
    case = Case(tmp_path, lambda x: tf.matmul(x, noise(4, 4), name="aXXXXXXXXb"), noise(9, 1, 4), noise(1, 1, 4))
    model = int8(litesmith, case, "--report", page := tmp_path / "report.html")
    assert "aXXXXXXXXb" in page.read_text() and "<svg" in page.read_text()
    model.write_bytes(model.read_bytes().replace(b"XXXXXXXX", b"<script>"))
    assert attempt(litesmith, "compare", case.source, model, "--data", case.data, "--report", page).returncode == 0
    assert "a&lt;script&gt;b" in page.read_text() and "<script" not in page.read_text()


# Appended to a copy of the page, it leaves what the browser laid out in the title.
PROBE = """<script>document.title = JSON.stringify({
  widths: [...document.querySelectorAll("rect.harm")].map(bar => bar.getBoundingClientRect().width),
  harmless: document.querySelectorAll("rect.share:not(.harm)").length,
  boxes: [...document.querySelectorAll(".node .outline")].map(box => box.getBoundingClientRect().top),
  references: document.querySelectorAll("[src], [href]").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
})</script>"""


def test_a_browser_draws_the_report(litesmith, uneven, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    int8(litesmith, uneven, "--fast", "--min-snr=none", "--report", page := tmp_path / "report.html")
    # The page's own policy forbids all scripts, the probe among them.
    page.write_text(page.read_text().replace("Content-Security-Policy", "") + PROBE)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1280,900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    drawn = subprocess.run([chromium, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120)
    layout = json.loads(drawn.stdout.split("<title>")[1].split("</title>")[0])
    assert layout["widths"][0] > 20 and layout["widths"] == sorted(layout["widths"], reverse=True)
    assert layout["harmless"] > 0
    assert len(layout["boxes"]) > 5 and layout["boxes"] == sorted(set(layout["boxes"]))
    assert layout["references"] == 0 and not layout["overflows"]
