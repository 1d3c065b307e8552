"""Measures the conversion of language models, and prints the figures as Markdown tables.

Run it in the environment that scripts/test-torch makes, with TensorFlow added for the peer.
"""

import argparse
import json
import math
import shutil
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import litert_lm
import numpy as np
from run import HERE, measure

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 1024
PROMPT_WORDS, SCORED_WORDS, PASSAGES = 100, 250, 4
# The sizes of Llama 3.2 3B.
LARGE = {"hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 28, "num_attention_heads": 24}
LARGE |= {"num_key_value_heads": 8, "vocab_size": 128256}


def small_model(cache: Path) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMALL_MODEL, local_dir=cache / "small", allow_patterns=["*.json", "*.safetensors"]))


def large_shapes() -> Iterator[tuple[str, list[int]]]:
    hidden, inner = LARGE["hidden_size"], LARGE["intermediate_size"]
    keys = hidden // LARGE["num_attention_heads"] * LARGE["num_key_value_heads"]
    layer = {"input_layernorm": [hidden], "post_attention_layernorm": [hidden], "mlp.down_proj": [hidden, inner]}
    layer |= {f"mlp.{name}_proj": [inner, hidden] for name in ("gate", "up")}
    layer |= {f"self_attn.{name}_proj": [keys if name in "kv" else hidden, hidden] for name in "qkvo"}
    yield "model.embed_tokens.weight", [LARGE["vocab_size"], hidden]
    yield "model.norm.weight", [hidden]
    for index in range(LARGE["num_hidden_layers"]):
        yield from ((f"model.layers.{index}.{name}.weight", shape) for name, shape in layer.items())


def large_model(cache: Path, tokenizer: Path) -> Path:
    """Random weights in bfloat16."""
    folder = cache / "large"
    if (folder / "config.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    header, end = {}, 0
    for name, shape in large_shapes():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    random = np.random.default_rng(0)
    noise = (0.02 * random.standard_normal(1 << 24, np.float32)).view(np.uint16)[1::2].copy()
    ones = np.ones(LARGE["hidden_size"], np.float32).view(np.uint16)[1::2].tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text := json.dumps(header).encode())) + text)
        for _, shape in large_shapes():
            if len(shape) == 1:
                file.write(ones)
                continue
            for start in random.integers(len(noise) - shape[1], size=shape[0]):
                file.write(noise[start : start + shape[1]].tobytes())
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tokenizer / name, folder)
    config = LARGE | {"model_type": "llama", "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def prose() -> tuple[list[str], str]:
    """The words to score, and other text to calibrate on, from Python's manual."""
    paragraphs = (" ".join(text.split()) for _, topic in sorted(topics.items()) for text in topic.split("\n\n"))
    kept = list(dict.fromkeys(text for text in paragraphs if len(text) > 200 and ">>>" not in text))
    return " ".join(kept[::2]).split(), "\n".join(kept[1::2])


def scores(model: Path, words: list[str]) -> tuple[np.ndarray, float]:
    """The log-probability of each scored token, and the tokens that one thread decodes in a second."""
    found: list[float] = []
    seconds = 0.0
    with litert_lm.Engine(str(model), litert_lm.Backend.CPU(thread_count=1), cache_dir=":nocache") as engine:
        for start in range(0, len(words), len(words) // PASSAGES + 1):
            passage = words[start : start + PROMPT_WORDS + SCORED_WORDS]
            with engine.create_session(apply_prompt_template=False) as session:
                session.run_prefill([" ".join(passage[:PROMPT_WORDS])])
                began = time.process_time()
                found += session.run_text_scoring([" " + " ".join(passage[PROMPT_WORDS:])]).token_scores[0]
                seconds += time.process_time() - began
    return np.array(found), len(found) / seconds


def small(litesmith: Path, cache: Path) -> Iterator[str]:
    folder, output, (words, calibration) = small_model(cache), cache / "model.litertlm", prose()
    (text := cache / "calibration.txt").write_text(calibration)
    yield "| Mode | Converter | Time | Memory | Size | Perplexity | Tokens a second |"
    yield "|---|---|---|---|---|---|---|"
    for mode in ("float", "dynamic-int8", "dynamic-int4"):
        ours = [litesmith, "convert", folder, "-o", output, f"--context={CONTEXT}"]
        ours += [] if mode == "float" else [f"--quantize={mode}"]
        peer = [sys.executable, HERE / "peer_language.py", folder, mode, str(CONTEXT), output]
        commands = {"litesmith": ours, "litert-torch": peer}
        if mode == "dynamic-int4":
            commands["litesmith, calibrated"] = [*ours, "--calibration", text]
        for name, command in commands.items():
            output.unlink(missing_ok=True)
            cost = measure(*map(str, command))
            seconds = float(cost.output.split()[-1]) if command is peer else cost.seconds
            own, rate = scores(output, words)
            costs = f"{seconds:.1f} s | {cost.megabytes:.0f} MB | {output.stat().st_size / 1e6:.0f} MB"
            yield f"| {mode} | {name} | {costs} | {np.exp(-own.mean()):.1f} | {rate:.0f} |"


def large(litesmith: Path, cache: Path) -> Iterator[str]:
    folder, output = large_model(cache, small_model(cache)), cache / "model.litertlm"
    weights = (folder / "model.safetensors").stat().st_size
    cost = measure(litesmith, "convert", folder, "-o", output, "--quantize=dynamic-int4")
    yield "| Weights | Checkpoint | File | Time | Memory |\n|---|---|---|---|---|"
    sizes = f"{weights / 2e9:.1f} billion | {weights / 1e9:.1f} GB | {output.stat().st_size / 1e9:.1f} GB"
    yield f"| {sizes} | {cost.seconds:.0f} s | {cost.megabytes:.0f} MB |"


def main() -> None:
    tables = {"small": small, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, action="append", help="one table; the default is both")
    parser.add_argument("--litesmith", type=Path, default=HERE.parent / "target/release/litesmith")
    parser.add_argument("--cache", type=Path, default=HERE.parent / "target/benchmark/language", help="takes 11 GB")
    options = parser.parse_args()
    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    for name in options.only or tables:
        for line in tables[name](options.litesmith.resolve(), options.cache):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
