"""`examples/gpt2.py` on a tiny model with random weights."""

import json

import gpt2
import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.special
import tokenizers

CONFIG = gpt2.Config(layers=2, heads=3, width=15, positions=19, epsilon=1e-5)
LETTERS = "abcdefghijklmnopqrstuvw"


@pytest.fixture(scope="module")
def weights():
    rng, width = np.random.default_rng(0), CONFIG.width
    block = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    shapes = {f"h.{layer}.{name}": shape for layer in range(CONFIG.layers) for name, shape in block.items()}
    shapes |= {"ln_f": (width,), "wte": (len(LETTERS), width), "wpe": (CONFIG.positions, width)}
    arrays = {f"{name}.weight": rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    arrays |= {f"{name}.bias": rng.normal(0, 0.1, shape[-1]) for name, shape in shapes.items()}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@pytest.fixture
def folder(tmp_path, weights):
    settings = dict(zip(("n_layer", "n_head", "n_embd", "n_positions", "layer_norm_epsilon"), CONFIG, strict=True))
    (tmp_path / "config.json").write_text(json.dumps(settings | {"model_type": "gpt2"}))
    tensors = {f"transformer.{name}": array for name, array in weights.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    vocabulary = {letter: index for index, letter in enumerate(LETTERS)}
    tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [])).save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def full_forward(weights, tokens):
    """The logits at every position, from NumPy in float64 with no cache."""

    def normalize(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + CONFIG.epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def project(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def head(queries, keys, values):
        scores = np.where(np.tri(len(tokens)), queries @ keys.T / np.sqrt(keys.shape[1]), -np.inf)
        return scipy.special.softmax(scores, axis=1) @ values

    x = weights["wte.weight"][tokens].astype(float) + weights["wpe.weight"][: len(tokens)]
    for layer in (f"h.{index}" for index in range(CONFIG.layers)):
        parts = np.hsplit(project(f"{layer}.attn.c_attn", normalize(f"{layer}.ln_1", x)), 3 * CONFIG.heads)
        heads = [head(*parts[index :: CONFIG.heads]) for index in range(CONFIG.heads)]
        x = x + project(f"{layer}.attn.c_proj", np.hstack(heads))
        y = project(f"{layer}.mlp.c_fc", normalize(f"{layer}.ln_2", x))
        x = x + project(f"{layer}.mlp.c_proj", y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))) / 2)
    return normalize("ln_f", x) @ weights["wte.weight"].T


def test_cached_logits_match_a_full_forward_pass(weights):
    tokens = np.random.default_rng(1).integers(len(LETTERS), size=CONFIG.positions)
    expected = full_forward(weights, tokens)
    forward = jax.jit(gpt2.forward, static_argnums=0, donate_argnums=4)
    caches, start = jax.device_put(gpt2.empty_caches(CONFIG, len(tokens))), 0
    for end in range(5, len(tokens) + 1):
        logits, caches = forward(CONFIG, weights, tokens[start:end], start, caches)
        assert logits.device.platform == "braze"
        np.testing.assert_allclose(logits, expected[end - 1], atol=1e-4)
        start = end


def dequantized(quantized):
    scales = {key.replace("scale", "weight"): scale for key, scale in quantized.items() if key.endswith(".scale")}
    scales["wte.weight"] = scales["wte.weight"][:, None]
    return quantized | {key: quantized[key] * scale for key, scale in scales.items()}


def test_int8_weights_are_within_half_a_step_of_each_channel(weights):
    weights = weights | {"wte.weight": weights["wte.weight"] * np.float32(np.arange(len(LETTERS)))[:, None]}
    quantized = gpt2.quantize(weights)
    matrices = [key for key, array in quantized.items() if array.dtype == np.int8]
    assert len(matrices) == 4 * CONFIG.layers + 1
    for key in matrices:
        step = np.abs(weights[key]).max(int(key == "wte.weight"), keepdims=True) / 127
        assert (np.abs(dequantized(quantized)[key] - weights[key]) <= 0.5001 * step).all()


def test_int8_logits_are_those_of_the_weights_that_it_stands_for(weights):
    quantized, tokens = gpt2.quantize(weights), np.arange(9)
    forward = jax.jit(gpt2.forward, static_argnums=0)
    logits, _ = forward(CONFIG, quantized, tokens, 0, gpt2.empty_caches(CONFIG, len(tokens)))
    np.testing.assert_allclose(logits, full_forward(dequantized(quantized), tokens)[-1], atol=1e-4)


def test_the_command_quantizes_for_both_back_ends_and_times_xla_in_f32_too(folder, monkeypatch, capsys):
    calls, generate = [], gpt2.generate

    def recorded(backend, config, weights, *rest):
        calls.append((backend, weights["wte.weight"].dtype.name))
        return generate(backend, config, weights, *rest)

    monkeypatch.setattr(gpt2, "generate", recorded)
    assert gpt2.main(["cabbage", "--model", str(folder), "--tokens", "5", "--int8"]) == 0
    assert calls == [("braze", "int8"), ("cpu", "int8"), ("cpu", "float32")]
    assert "XLA:CPU in f32" in capsys.readouterr().out


def test_the_command_prints_the_greedy_text_of_a_model_in_a_folder(weights, folder, capsys):
    tokens = [LETTERS.index(letter) for letter in "cabbage"]
    while len(tokens) < CONFIG.positions:
        tokens.append(full_forward(weights, tokens)[-1].argmax())
    assert len(set(tokens[7:])) > 2, "a model that repeats itself would hide a wrong position"
    assert gpt2.main(["cabbage", "--model", str(folder), "--tokens", "12"]) == 0
    assert capsys.readouterr().out.splitlines()[0].split() == [LETTERS[token] for token in tokens]


def test_the_command_fails_if_the_back_ends_disagree(folder, monkeypatch, capsys):
    runs = {"braze": gpt2.Run([1, 2, 3], 1.0, 1.0), "cpu": gpt2.Run([1, 2, 4], 1.0, 1.0)}
    monkeypatch.setattr(gpt2, "generate", lambda backend, *_: runs[backend])
    assert gpt2.main(["a", "--model", str(folder), "--tokens", "3"]) == 1
    assert "other tokens" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        ([""], {}, "the prompt is empty"),
        (["abc", "--tokens", "2"], {}, "at least 3"),
        (["abc", "--tokens", "17"], {}, "3 + 17 tokens do not fit in the model's 19 positions"),
        (["abc"], {"config.json": '{"model_type": "bert"}'}, "its model type is bert"),
        (["abc"], {"model.safetensors": "not weights"}, "cannot load"),
    ],
)
def test_the_command_names_what_is_wrong_with_its_input(folder, capsys, arguments, files, message):
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        gpt2.main([*arguments, "--model", str(folder)])
    assert message in capsys.readouterr().err
