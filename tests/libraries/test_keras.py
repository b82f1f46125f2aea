"""Keras on its JAX back end."""

import keras
from support import sample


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
