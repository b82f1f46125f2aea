"""Keras on its JAX back end."""

import importlib.util

import keras
import pytest
from support import run_python, sample


def test_fit_and_predict(agreed):
    series = sample((24, 9, 3))
    labels = (series[:, -2:, 0].sum(1) > 0).astype("int32")

    def program():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Conv1D(5, 3, activation="gelu"), keras.layers.LSTM(7), keras.layers.Dropout(0.1)]
        model = keras.Sequential([keras.Input(series.shape[1:]), *layers, keras.layers.Dense(2, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"])
        history = model.fit(series, labels, batch_size=12, epochs=6, verbose=0).history
        return history, model.predict(series, verbose=0), [weight.value for weight in model.weights]

    history, *_ = agreed(program, 1e-4)
    assert history["loss"][-1] < 0.75 * history["loss"][0]


@pytest.mark.long
@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow")
def test_tensorflow_serves_a_model_that_was_exported_with_braze_as_the_cpu(tmp_path):
    script = f"""
        import os, sys, traceback
        # TensorFlow talks on stderr as it starts, so only an exception may go there.
        errors = os.fdopen(os.dup(2), "w", buffering=1)
        sys.excepthook = lambda *error: traceback.print_exception(*error, file=errors)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        import braze, keras, numpy as np, tensorflow as tf
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(4, activation="gelu"), keras.layers.Dense(2, activation="sigmoid")]
        model, x = keras.Sequential([keras.Input((3,)), *layers]), np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)
        model.export({str(tmp_path)!r}, verbose=False)
        saved = tf.saved_model.load({str(tmp_path)!r})
        print(braze.is_default(), np.allclose(saved.serve(x), model(x), atol=1e-6))
    """
    assert run_python(script, JAX_PLATFORMS="braze", timeout=600) == ["True True"]
