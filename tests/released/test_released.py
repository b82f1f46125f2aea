"""What users stored with each release still opens and gives the same results.

Each folder is named for the commit that wrote it. A `.jaxexport` is `jax.export`'s serialized form, for the platform
`braze`. A `.mlir` is what `braze show --stage graph` printed.
"""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

HERE = Path(__file__).parent


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(HERE.glob(pattern)), ids=lambda path: str(path.relative_to(HERE)))


def check(path, actual):
    np.testing.assert_allclose(actual, np.load(path.parent / "expected.npz")[path.stem], rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="JAX cannot read all that a later version exported")
@stored("*/*.jaxexport")
def test_an_exported_function_is_called(path):
    check(path, jax.export.deserialize(bytearray(path.read_bytes())).call(np.load(path.parent / "x.npy")))


@stored("*/trapped.jaxexport")
def test_an_exported_trap_fires(path):
    with pytest.raises(jax.errors.JaxRuntimeError, match="invalid value"):
        jax.export.deserialize(bytearray(path.read_bytes())).call(-np.load(path.parent / "x.npy")).block_until_ready()


@stored("*/*.mlir")
def test_a_printed_program_runs(path, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "braze", "run", path, path.parent / "x.npy", "-o", tmp_path / "y.npz"], check=True
    )
    check(path, np.load(tmp_path / "y.npz")["arr_0"])
