"""Times pretrained networks, taken from PyTorch through torchax, beside ONNX Runtime and OpenVINO.

    uv run --no-dev --with onnxruntime,onnxscript,openvino,timm,torch==2.11.0,torchax,transformers benchmarks/models.py

The first run downloads each model from Hugging Face and exports it to the folder of `--cache`. Later runs need only
onnxruntime and openvino. `braze bench NAME-BATCH.mlir NAME-BATCH.npz` profiles a model in that folder.
PyTorch is pinned because torchax 0.0.13 cannot be imported with 2.16.

All sides have constant weights, static shapes and as many threads as Braze. They take turns, and a time is the median
of the rounds' medians. The ratio is the faster peer's time over Braze's, and the error is Braze's against PyTorch in
f32. Results that disagree make the exit status 1.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from compare import ROUNDS, THREADS, median_call, relative_error
from jax.extend.backend import get_compile_options

# Both must come before the imports. Without that module, OpenVINO takes a stub that sends nothing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import onnxruntime  # noqa: E402
import openvino  # noqa: E402

Arrays = dict[str, np.ndarray]


class Model(NamedTuple):
    name: str
    group: str
    # A function of `model_exports`, and its arguments: the name on Hugging Face, and the size of an input.
    kind: str
    repository: str
    size: int
    int8: bool = False


MINILM, DISTILGPT2 = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
MODELS = [
    Model("resnet18", "f32", "timm_classifier", "timm/resnet18.a1_in1k", 224),
    Model("resnet50", "f32", "timm_classifier", "timm/resnet50.a1_in1k", 224),
    Model("mobilenetv2", "f32", "timm_classifier", "timm/mobilenetv2_100.ra_in1k", 224),
    Model("minilm", "f32", "text_encoder", MINILM, 128),
    Model("distilgpt2", "f32", "prompt", DISTILGPT2, 128),
    Model("whisper", "f32", "speech_encoder", "openai/whisper-tiny", 3000),
    Model("minilm_int8", "int8", "text_encoder", MINILM, 128, int8=True),
    Model("decoder_int8", "int8", "decoder", DISTILGPT2, 32, int8=True),
    Model("decoder", "others", "decoder", DISTILGPT2, 32),
    Model("resnet18_160", "others", "timm_classifier", "timm/resnet18.a1_in1k", 160),
    Model("resnet50_288", "others", "timm_classifier", "timm/resnet50.a1_in1k", 288),
    Model("minilm_19", "others", "text_encoder", MINILM, 19),
    Model("distilbert", "others", "text_encoder", "distilbert/distilbert-base-uncased", 200),
    Model("vit", "others", "image_encoder", "google/vit-base-patch16-224", 224),
]
TOLERANCE, INT8_TOLERANCE = 1e-4, 0.15


def on_braze(stem: Path, arguments: Arrays) -> Callable[[], Any]:
    device = jax.devices("braze")[0]
    executable = device.client.compile_and_load(
        stem.with_suffix(".mlir").read_text(), [device], get_compile_options(1, 1)
    )
    placed = jax.device_put(list(arguments.values()), device)
    return lambda: executable.execute(placed)[0]


def on_onnx_runtime(stem: Path, arguments: Arrays) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(stem.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    inputs = {each.name: arguments[each.name] for each in session.get_inputs()}
    return lambda: session.run(None, inputs)[0]


def on_openvino(stem: Path, arguments: Arrays) -> Callable[[], Any]:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
        # It would otherwise leave a core's second thread idle, and compute in bf16 where the processor can.
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    compiled = openvino.Core().compile_model(stem.with_suffix(".onnx"), "CPU", settings)
    request = compiled.create_infer_request()
    inputs = {each.any_name: arguments[each.any_name] for each in compiled.inputs}
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


SIDES = {"ORT": on_onnx_runtime, "OpenVINO": on_openvino, "Braze": on_braze}


def wait_until_idle() -> None:
    """A runtime's threads spin after a call, for longer than any fixed pause that would be affordable."""
    for _ in range(300):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return
    raise RuntimeError("some thread is still busy after three seconds")


def measure(stem: Path, sides: list[str], budget: float) -> tuple[dict[str, float], dict[str, float]]:
    """Each side's seconds for a call, and its error."""
    with np.load(stem.with_suffix(".npz")) as file:
        arguments = dict(file)
    calls = {side: SIDES[side](stem, arguments) for side in sides}
    expected = np.load(stem.with_suffix(".npy"))
    errors = {side: relative_error(call(), expected) for side, call in calls.items()}
    rounds: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(ROUNDS):
        for side, call in calls.items():
            wait_until_idle()
            rounds[side].append(median_call(call, (), budget))
    return {side: statistics.median(times) for side, times in rounds.items()}, errors


def exported(model: Model, batch: int, cache: Path) -> Path:
    stem = cache / f"{model.name}-{batch}"
    # That file is written last.
    if not stem.with_suffix(".npy").exists():
        import model_exports

        cache.mkdir(parents=True, exist_ok=True)
        network, inputs = getattr(model_exports, model.kind)(model.repository, batch, model.size)
        model_exports.export(network, inputs, model.int8, stem)
    return stem


def report(model: Model, stem: Path, budget: float) -> dict[str, Any]:
    # Dynamic quantization is ONNX Runtime's own.
    seconds, errors = measure(stem, ["ORT", "Braze"] if model.int8 else list(SIDES), budget)
    wrong = [side for side, error in errors.items() if error > (INT8_TOLERANCE if model.int8 else TOLERANCE)]
    ratio = min(time for side, time in seconds.items() if side != "Braze") / seconds["Braze"]
    times = "".join(f"{seconds[side] * 1e3:10.2f}" if side in seconds else f"{'':10}" for side in SIDES)
    verdict = f"  WRONG: {', '.join(wrong)}" if wrong else ""
    print(f"{stem.name:24}{times}{ratio:8.2f}{errors['Braze']:9.0e}{verdict}", flush=True)
    return dict(name=stem.name, group=model.group, seconds=seconds, errors=errors, ratio=ratio, wrong=wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = dict.fromkeys([*(model.group for model in MODELS), *(model.name for model in MODELS)])
    parser.add_argument("--only", default="f32,int8", help=f"comma-separated groups or models, of: {', '.join(names)}")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--cache", type=Path, default=Path("target/models"), help="the folder of exported models")
    parser.add_argument("--export-only", action="store_true", help="fill that folder, and time nothing")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds of timed calls per side and round")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    only = set(options.only.split(","))
    if unknown := only - names.keys():
        parser.error(f"there is no group or model {', '.join(sorted(unknown))}")
    if min(options.batches) < 1:
        parser.error("a batch must be at least 1")

    chosen = [model for model in MODELS if only & {model.name, model.group}]
    cases = [(model, exported(model, batch, options.cache)) for model in chosen for batch in options.batches]
    if options.export_only:
        return 0
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("onnxruntime", "openvino", "jax"))
    print(f"{', '.join(versions)}; {THREADS} threads")
    print(f"{'run ms':24}{''.join(f'{side:>10}' for side in SIDES)}{'ratio':>8}{'error':>9}")
    rows = [report(model, stem, options.budget) for model, stem in cases]
    for group in dict.fromkeys(model.group for model in chosen):
        ratios = [row["ratio"] for row in rows if row["group"] == group]
        print(f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}x, slowest {min(ratios):.2f}x")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    return any(row["wrong"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
