"""Small Hugging Face folders with random weights. tests/fixtures/make_language.py records what transformers answers."""

import json
import string
import struct
import zlib

import numpy as np

CONTEXT = 64
HIDDEN, INNER, LAYERS, HEADS, KEY_HEADS, VOCABULARY = 64, 96, 2, 4, 2, 112
SPECIAL = ["<s>", "</s>", "<turn>", "<end>"]
# The first are prefilled, in two calls of which the second is padded. The rest are decoded.
TOKENS = [int(token) for token in np.random.RandomState(0).randint(VOCABULARY, size=40)]
PREFILLED = 27

BASE = {
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 512,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
STRETCH = {"factor": 8.0, "original_max_position_embeddings": 64}
LONG_ROPE = {"type": "longrope", "short_factor": [1, 1.1, 1.2, 1.5, 2, 3], "long_factor": [1, 2, 4, 8, 16, 32]}
PARTIAL = {"model_type": "phi3", "partial_rotary_factor": 0.75, "rope_scaling": LONG_ROPE}
CONFIGS = {
    "llama": {"model_type": "llama"},
    "llama3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_theta": 500,
        "rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCH},
    },
    "biased": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "hidden_act": "gelu",
        "num_key_value_heads": None,
        "rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 100},
    },
    "mistral": {"model_type": "mistral", "sliding_window": 9, "head_dim": 32},
    "smollm3": {"model_type": "smollm3", "no_rope_layer_interval": 2},
    "qwen2": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    "qwen2_yarn": {"model_type": "qwen2", "sliding_window": 7, "rope_scaling": {"type": "yarn", **STRETCH}},
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
    "gemma3": {
        "model_type": "gemma3_text",
        "head_dim": 32,
        "query_pre_attn_scalar": 20,
        "sliding_window": 11,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 100,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3_short": {**PARTIAL, "original_max_position_embeddings": 128, "sliding_window": 13},
    "phi3_long": {**PARTIAL, "original_max_position_embeddings": 16},
}
# The settings of each adapter, its base model, and the layers that it changes.
ADAPTERS = {
    "lora": ({"lora_alpha": 6, "alpha_pattern": {"v_proj": 2}}, "llama", ["q_proj", "v_proj", "down_proj"]),
    "lora_joined": ({"lora_alpha": 3, "use_rslora": True}, "phi3_short", ["qkv_proj", "gate_up_proj"]),
    "lora_tied": ({"lora_alpha": 4}, "qwen3", ["embed_tokens"]),
}
RANK = 3

# Each has the habits of some published templates.
TEMPLATES = {
    "start_token": (
        "{{- bos_token }}\n{%- if tools is not defined %}{% set tools = none %}{% endif %}\n"
        "{%- if tools is not none %}Tools: {{ tools | tojson(indent=4) }}{% endif %}\n"
        "{% for message in messages %}\n<turn>{{ message['role'] }}\n{{ message['content'] | trim }}<end>\n"
        "{% endfor %}\n{% if add_generation_prompt %}\n<turn>assistant\n{% endif %}\n"
    ),
    "methods": (
        "{% macro clean(text) %}{{ text.split('</x>')[-1].lstrip('\\n').replace(',', ';') }}{% endmacro %}"
        "{% for message in messages %}"
        "{% if message.content is string and not message.content.startswith('#') %}"
        "{% generation %}{{ '<turn>' + message.get('name', message.role).upper() + ' ' + clean(message.content) }}"
        "{% endgeneration %}{{ eos_token }}{% endif %}{% endfor %}{% if add_generation_prompt %}<turn>A {% endif %}"
    ),
}
CONVERSATIONS = [
    [{"role": "user", "content": " Hi, you "}],
    [
        {"role": "system", "content": "Be"},
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b</x>\nc"},
        {"role": "user", "content": "d"},
    ],
]
REPLY_TOKENS = 10
# By the template, and by whether spaces are marked as SentencePiece does.
CHATS = [("start_token", False), ("methods", False), ("start_token", True)]


def shapes(config):
    """The shape of each tensor that a model with these settings has."""
    family, hidden, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    size = config.get("head_dim", hidden // heads)
    query, key = heads * size, (config["num_key_value_heads"] or heads) * size
    attention = {"q_proj": (query, hidden), "k_proj": (key, hidden), "v_proj": (key, hidden)}
    mlp = {"gate_proj": (inner, hidden), "up_proj": (inner, hidden)}
    if family == "phi3":
        attention, mlp = {"qkv_proj": (query + 2 * key, hidden)}, {"gate_up_proj": (2 * inner, hidden)}
    biased = [f"self_attn.{name}" for name in attention] if family == "qwen2" else []
    layer = {f"self_attn.{name}": shape for name, shape in (attention | {"o_proj": (hidden, query)}).items()}
    layer |= {f"mlp.{name}": shape for name, shape in (mlp | {"down_proj": (hidden, inner)}).items()}
    biased = list(layer) if config.get("mlp_bias") else biased
    layer |= {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
    if family in ("qwen3", "gemma3_text"):
        layer |= {"self_attn.q_norm": (size,), "self_attn.k_norm": (size,)}
    if family == "gemma3_text":
        layer |= {"pre_feedforward_layernorm": (hidden,), "post_feedforward_layernorm": (hidden,)}

    found = {"model.embed_tokens.weight": (config["vocab_size"], hidden), "model.norm.weight": (hidden,)}
    if not config.get("tie_word_embeddings", family in ("gemma3_text", "smollm3")):
        found["lm_head.weight"] = (config["vocab_size"], hidden)
    for index in range(config["num_hidden_layers"]):
        found |= {f"model.layers.{index}.{name}.weight": shape for name, shape in layer.items()}
        found |= {f"model.layers.{index}.{name}.bias": layer[name][:1] for name in biased}
    return found


def random_tensor(name, shape):
    """Values that bfloat16 holds exactly."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    values = noise / shape[1] ** 0.5 if len(shape) == 2 else noise * 0.3 + name.endswith("norm.weight")
    return (values.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def tensors(config):
    return {name: random_tensor(name, shape) for name, shape in shapes(config).items()}


def save_tensors(path, arrays, dtype="BF16"):
    encode = {
        "BF16": lambda array: (array.view(np.uint32) >> 16).astype(np.uint16),
        "F16": lambda array: array.astype(np.float16),
        "F32": lambda array: array,
        "I8": lambda array: array.astype(np.int8),
    }[dtype]
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        start, data = len(data), data + encode(array).tobytes()
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def tokenizer(marks_spaces=False):
    """A token for each printable character, and a start token in front of every text."""
    space, newline = ("▁", "\n") if marks_spaces else ("Ġ", "Ċ")
    letters = string.ascii_letters + string.digits + string.punctuation
    merges = [[space, letter] for letter in "abcdefghijkl"]
    pieces = [*SPECIAL, space, newline, *letters, *map("".join, merges)]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    splitter = decoder = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    if marks_spaces:
        splitter = {"type": "Metaspace", "replacement": space, "prepend_scheme": "first", "split": False}
        steps = [
            {"type": "Replace", "pattern": {"String": space}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]
        decoder = {"type": "Sequence", "decoders": steps}
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "version": "1.0",
        "added_tokens": [{"id": id, "content": text, "special": True, **flags} for id, text in enumerate(SPECIAL)],
        "pre_tokenizer": splitter,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
        },
        "decoder": decoder,
        "model": {"type": "BPE", "vocab": {piece: id for id, piece in enumerate(pieces)}, "merges": merges},
    }


def save_json(path, value):
    path.write_text(json.dumps(value))


def save(folder, name="llama", template="start_token", marks_spaces=False, arrays=None, dtype="BF16", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    config = BASE | CONFIGS[name]
    save_json(folder / "config.json", config | changes)
    save_tensors(folder / "model.safetensors", arrays or tensors(config), dtype)
    save_json(folder / "tokenizer.json", tokenizer(marks_spaces))
    chat = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATES.get(template, template)}
    save_json(folder / "tokenizer_config.json", chat)
    return folder


def save_adapter(folder, name, **changes):
    settings, base, targets = ADAPTERS[name]
    folder.mkdir(parents=True)
    config = {"peft_type": "LORA", "r": RANK, "target_modules": targets, **settings, **changes}
    save_json(folder / "adapter_config.json", config)
    factors = {}
    for tensor, shape in shapes(BASE | CONFIGS[base]).items():
        layer = "base_model.model." + tensor.removesuffix(".weight")
        if layer.endswith("embed_tokens") and "embed_tokens" in targets:
            factors |= {f"{layer}.lora_embedding_A": (RANK, shape[0]), f"{layer}.lora_embedding_B": (shape[1], RANK)}
        elif layer.endswith(tuple(targets)):
            factors |= {f"{layer}.lora_A.weight": (RANK, shape[1]), f"{layer}.lora_B.weight": (shape[0], RANK)}
    arrays = {factor: random_tensor(factor, shape) / 2 for factor, shape in factors.items()}
    save_tensors(folder / "adapter_model.safetensors", arrays, "F32")
    return folder
