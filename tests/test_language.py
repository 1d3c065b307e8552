"""Language models: their graphs in LiteRT, their files in LiteRT-LM, and both against transformers' answers."""

import io
import json
import re
import subprocess
from pathlib import Path

import language_models as models
import litert_lm
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from conversions import decibels
from language_models import CONTEXT, PREFILLED, TOKENS
from litert_lm_builder.litertlm_peek import peek_litertlm_file

ANSWERS = json.loads((Path(__file__).parent / "fixtures/language.json").read_text())
PREFILL = 16
SIZES = ["--context", str(CONTEXT), "--prefill", str(PREFILL)]
GREEDY = litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0)
# What LiteRT-LM fills a mask with.
HIDDEN = -0.7 * np.finfo(np.float32).max
LLAMA = models.BASE | models.CONFIGS["llama"]

litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)


def command(litesmith, *words, status=0):
    done = subprocess.run([litesmith, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def convert(litesmith, folder, *flags, suffix=".litertlm", sizes=SIZES):
    output = folder.with_suffix(suffix)
    return output, command(litesmith, "convert", folder, "-o", output, *sizes, *flags)


def refusal(litesmith, folder, *flags, status=1):
    output = folder.with_suffix(".litertlm")
    message = command(litesmith, "convert", folder, "-o", output, *flags, status=status)
    assert not output.exists()
    return message


def decoded_logits(path):
    """Calls the signatures as LiteRT-LM does."""
    interpreter = Interpreter(model_content=path.read_bytes())
    prefill, decode = map(interpreter.get_signature_runner, [f"prefill_{PREFILL}", "decode"])
    details = decode.get_input_details().items()
    caches = {name: np.zeros(detail["shape"], np.float32) for name, detail in details if name.startswith("kv_cache_")}

    def call(runner, start, end, length):
        tokens, positions = np.zeros((1, length), np.int32), np.zeros(length, np.int32)
        tokens[0, : end - start], positions[: end - start] = TOKENS[start:end], range(start, end)
        mask = np.full((1, 1, length, CONTEXT), HIDDEN, np.float32)
        for row, position in enumerate(range(start, end)):
            mask[0, 0, row, : position + 1] = 0
        caches.update(runner(tokens=tokens, input_pos=positions, mask=mask, **caches))
        return caches.pop("logits", None)

    call(prefill, 0, PREFILL, PREFILL)
    call(prefill, PREFILL, PREFILLED, PREFILL)
    return np.stack([call(decode, at, at + 1, 1)[0, 0] for at in range(PREFILLED, len(TOKENS))])


def logits(litesmith, folder, *flags):
    return decoded_logits(convert(litesmith, folder, *flags, suffix=".tflite")[0])


def assert_as_in_transformers(found, name):
    wanted = np.reshape(ANSWERS[name], (len(found), -1))
    np.testing.assert_allclose(found[:, : wanted.shape[1]], wanted, atol=1e-4, rtol=1e-4)


def engine(path):
    return litert_lm.Engine(str(path), litert_lm.Backend.CPU(thread_count=1), cache_dir=":nocache")


def reply(path, messages):
    settings = {"sampler_config": GREEDY, "max_output_tokens": models.REPLY_TOKENS}
    with engine(path) as model, model.create_conversation(messages=messages[:-1], **settings) as conversation:
        return str(conversation.send_message(messages[-1]["content"]))


def container(litesmith, path):
    return json.loads(command(litesmith, "inspect", path, "--json"))["container"]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("name", models.CONFIGS)
def test_a_family_gives_the_logits_of_transformers(litesmith, folder, name):
    assert_as_in_transformers(logits(litesmith, models.save(folder, name)), name)


@pytest.mark.parametrize("name", models.ADAPTERS)
def test_a_merged_adapter_gives_the_logits_of_peft(litesmith, folder, name):
    adapter = models.save_adapter(folder.with_name("adapter"), name)
    assert_as_in_transformers(logits(litesmith, models.save(folder, models.ADAPTERS[name][1]), "--lora", adapter), name)


@pytest.mark.parametrize("dtype", ["F32", "F16"])
def test_shards_and_other_floats_give_the_same(litesmith, folder, dtype):
    (models.save(folder) / "model.safetensors").unlink()
    arrays = models.tensors(LLAMA)
    shard_of = {name: f"model-{index % 3}.safetensors" for index, name in enumerate(arrays)}
    for shard in set(shard_of.values()):
        models.save_tensors(folder / shard, {name: arrays[name] for name in arrays if shard_of[name] == shard}, dtype)
    models.save_json(folder / "model.safetensors.index.json", {"weight_map": shard_of})
    assert_as_in_transformers(logits(litesmith, folder), "llama")


def test_signatures_share_their_weights(litesmith, folder):
    models.save(
        folder,
        "qwen3",
        arrays=models.tensors(models.BASE | models.CONFIGS["qwen3"] | {"vocab_size": 8192}),
        vocab_size=8192,
    )
    output, _ = convert(litesmith, folder, sizes=["--context", 512])
    inspection = json.loads(command(litesmith, "inspect", output, "--json"))
    assert [signature["name"] for signature in inspection["signatures"]] == ["prefill_32", "prefill_128", "decode"]
    in_float = 2 * (folder / "model.safetensors").stat().st_size
    assert inspection["weight_bytes"]["float32"] < inspection["bytes"] < 1.1 * in_float


@pytest.mark.parametrize(("template", "marks_spaces"), models.CHATS)
def test_chat_in_the_runtime_is_that_of_transformers(litesmith, folder, template, marks_spaces):
    models.save(folder, template=template, marks_spaces=marks_spaces)
    output, _ = convert(litesmith, folder, sizes=["--context", 128])
    wanted = ANSWERS[f"{template} {marks_spaces}"]
    assert [reply(output, messages).strip() for messages in models.CONVERSATIONS] == [text.strip() for text in wanted]
    prompt = models.CONVERSATIONS[0][0]["content"]
    own = command(litesmith, "run", output, "--prompt", prompt, "--max-tokens", models.REPLY_TOKENS)
    assert own.strip() == wanted[0].strip()


def test_words_keep_their_spaces_where_the_tokenizer_strips_the_first(litesmith, folder):
    arrays = models.tensors(LLAMA)
    arrays["lm_head.weight"][:-12] = 0
    output, _ = convert(litesmith, models.save(folder, marks_spaces=True, arrays=arrays))
    assert re.fullmatch(r" ?[a-l]( [a-l]){9}", reply(output, models.CONVERSATIONS[0]))


def test_the_makers_tool_reads_the_container(litesmith, folder, tmp_path):
    models.save(folder)
    models.save_json(folder / "generation_config.json", {"do_sample": True, "temperature": 0.5, "eos_token_id": [1, 9]})
    output, _ = convert(litesmith, folder)
    (parts := tmp_path / "parts").mkdir()
    peek_litertlm_file(str(output), str(parts), listing := io.StringIO())
    text = " ".join(listing.getvalue().split())
    assert "start_token { token_ids { ids: 0 } }" in text
    assert re.findall(r"stop_tokens { token_ids { ids: (\d+)", text) == ["1", "3", "9"]
    assert "type: TOP_P k: 50 p: 1.0 temperature: 0.5" in text.replace("p: 1 ", "p: 1.0 ")
    assert f"max_num_tokens: {CONTEXT} llm_model_type {{ generic_model" in text
    (graph,) = parts.glob("*.tflite")
    assert_as_in_transformers(decoded_logits(graph), "llama")
    found = container(litesmith, output)
    assert (found["start_token"], found["stop_tokens"], found["context"]) == ("0", ["1", "3", "9"], CONTEXT)


def test_a_start_token_that_the_template_lacks_is_not_added(litesmith, folder):
    output, _ = convert(litesmith, models.save(folder, template="methods"))
    assert container(litesmith, output)["start_token"] is None


def test_a_tokenizer_saved_in_training_neither_cuts_nor_pads(litesmith, folder):
    models.save(folder)
    cut = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    models.save_json(folder / "tokenizer.json", models.tokenizer() | {"truncation": cut})
    with engine(convert(litesmith, folder)[0]) as model:
        assert len(model.tokenize("QWERTY")) == 6


def test_a_model_without_a_template_continues_the_text(litesmith, folder):
    output, message = convert(litesmith, models.save(folder, template=None))
    assert "no chat template" in message
    own = command(litesmith, "run", output, "--prompt", "Once", "--max-tokens", models.REPLY_TOKENS)
    assert reply(output, [{"role": "user", "content": "Once"}]).strip() == own.strip() != ""


def with_loud_channels():
    """As in trained models, some inputs of each layer are far larger than the rest, and all vary together."""
    arrays = models.tensors(LLAMA)
    table = arrays["model.embed_tokens.weight"]
    arrays["model.embed_tokens.weight"] = table[:, :8] @ models.random_tensor("mix", (8, 64)) * 8 + table / 8
    loudness = np.where(np.arange(models.HIDDEN) % 16 == 0, 40, 1).astype(np.float32)
    for name in arrays:
        if name.endswith("norm.weight"):
            arrays[name] = arrays[name] * loudness
        elif re.search("[qkv]_proj|gate|up_|head", name):
            arrays[name] = arrays[name] / loudness
    return arrays


def divergence(message):
    return float(re.search(r"moves by ([\d.]+)", message)[1])


def test_each_step_of_quantization_keeps_more(litesmith, folder, tmp_path):
    models.save(folder, arrays=with_loud_channels(), dtype="F32")
    text = tmp_path / "text.txt"
    text.write_text("".join(np.random.RandomState(0).choice([chr(code) for code in range(32, 127)], 9000)))
    wanted = logits(litesmith, folder)
    runs = [["dynamic-int4"], ["dynamic-int4", "--calibration", text], ["dynamic-int8"]]
    quality, verdicts = [], []
    for flags in runs:
        output, message = convert(litesmith, folder, "--quantize", *flags, suffix=".tflite")
        quality.append(decibels(decoded_logits(output), wanted))
        verdicts.append(divergence(message))
    # Without its scaling, 4 bits would lose the weights of the loud channels.
    assert 6 < quality[0] < quality[1] - 3 < quality[2] - 9
    assert verdicts[0] > verdicts[1] > verdicts[2] > 0


@pytest.mark.parametrize("mode", ["dynamic-int8", "dynamic-int4"])
@pytest.mark.parametrize("name", ["llama3", "biased"])
def test_a_quantized_model_answers_alike_here_and_in_the_runtime(litesmith, folder, mode, name):
    wanted = logits(litesmith, models.save(folder, name))
    assert (
        decibels(logits(litesmith, folder, "--quantize", mode), wanted) > {"dynamic-int8": 27, "dynamic-int4": 8}[mode]
    )
    output, _ = convert(litesmith, folder, "--quantize", mode)
    own = command(litesmith, "run", output, "--prompt", "Hi", "--max-tokens", 3)
    assert reply(output, [{"role": "user", "content": "Hi"}]).startswith(own.rstrip("\n"))


def test_the_file_does_not_depend_on_the_threads(litesmith, folder, tmp_path):
    (text := tmp_path / "text.txt").write_text("The quick brown fox jumps over 12 lazy dogs. " * 40)
    flags = [models.save(folder), "--quantize", "dynamic-int4", "--calibration", text, "--threads"]
    assert convert(litesmith, *flags, 1)[0].read_bytes() == convert(litesmith, *flags, 3)[0].read_bytes()


def test_a_ruined_model_is_refused(litesmith, folder):
    arrays = models.tensors(LLAMA)
    # Three features are always equal, and the head has huge weights for them that cancel until they are rounded.
    for name, array in arrays.items():
        if re.search("o_proj|down_proj|model.norm", name):
            array[1:3] = array[0]
    arrays["model.embed_tokens.weight"][:, 1:3] = arrays["model.embed_tokens.weight"][:, :1]
    arrays["lm_head.weight"][:, :3] += np.outer(np.linspace(-500, 500, models.VOCABULARY), [1, 0.37, -1.37])
    models.save(folder, arrays=arrays, dtype="F32")
    assert "would ruin the model" in refusal(litesmith, folder, "--quantize", "dynamic-int4")
    assert "ruined" in convert(litesmith, folder, "--quantize", "dynamic-int4", "--min-snr", "none")[1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "the family `mamba`"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "does not write text"),
        ({"quantization_config": {"bits": 4}}, "`quantization_config` in `config.json` says that"),
        ({"final_logit_softcapping": 30.0}, "`final_logit_softcapping` in `config.json` changes"),
        ({"rope_scaling": {"type": "spiral"}}, "is `spiral`"),
        ({"rope_scaling": {"type": "default", "mrope_section": [2]}}, "`mrope_section` in `rope_scaling`"),
        ({"hidden_act": "relu2"}, "`hidden_act` in `config.json` is `relu2`"),
        ({"num_hidden_layers": 3}, "`layers.2.self_attn.q_proj.weight` is missing"),
        ({"num_hidden_layers": 1}, "`layers.1.input_layernorm.weight` has no place"),
        ({"intermediate_size": 64}, "has the shape [96, 64]"),
        ({"num_attention_heads": 0}, "must be above zero"),
        ({"hidden_size": "64"}, "must be a whole number"),
        ({"dtype": "I8"}, "so the checkpoint is quantized"),
        ({"template": "{{ messages | unknown }}"}, "the chat template fails"),
        ({"template": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"}, "fuel"),
    ],
)
def test_a_fault_in_the_checkpoint_is_named(litesmith, folder, changes, words):
    assert words in refusal(litesmith, models.save(folder, **changes))


@pytest.mark.parametrize(
    ("flags", "words", "status"),
    [
        (["--context", "1024"], "at most 512 tokens", 1),
        (["--context", "101"], "prime numbers", 1),
        (["--context", "64", "--prefill", "128"], "`--prefill 128` must be", 1),
        (["--quantize", "int8"], "its modes are dynamic-int8 and dynamic-int4", 2),
        (["--target", "micro"], "`--target` does not apply", 2),
    ],
)
def test_a_flag_that_cannot_hold_is_named(litesmith, folder, flags, words, status):
    assert words in refusal(litesmith, models.save(folder), *flags, status=status)


def test_damaged_and_misplaced_files_are_named(litesmith, folder):
    adapter = models.save_adapter(folder.with_name("adapter"), "lora", use_dora=True)
    assert "`use_dora`" in refusal(litesmith, models.save(folder), "--lora", adapter)
    assert "name this one with `--lora`" in refusal(litesmith, adapter)
    weights = folder / "model.safetensors"
    assert "also an input" in command(litesmith, "convert", folder, "-o", weights, "--emit", "litertlm", status=1)

    arrays = models.tensors(LLAMA)
    arrays["model.layers.1.mlp.up_proj.weight"][5, 5] = np.nan
    models.save(folder, arrays=arrays)
    assert "`layers.1.mlp.up_proj` holds" in refusal(litesmith, folder, "--quantize", "dynamic-int8")
    weights.write_bytes(weights.read_bytes()[:-10])
    assert "cut short" in refusal(litesmith, folder)

    output, _ = convert(litesmith, models.save(folder))
    output.write_bytes(output.read_bytes()[:-10])
    assert "cut short" in command(litesmith, "run", output, "--prompt", "Hi", status=1)


def test_python_converts_and_chats(package, folder):
    output = package.convert(models.save(folder), folder.with_suffix(".litertlm"), context=128, prefill=[8, 16]).path
    prompt = models.CONVERSATIONS[0][0]["content"]
    assert package.chat(output, prompt, max_tokens=models.REPLY_TOKENS) == ANSWERS["start_token False"][0]
    assert package.inspect(output).container.context == 128
