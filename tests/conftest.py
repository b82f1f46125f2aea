"""Braze is the default device of every test, with XLA beside it as the oracle."""

import braze
import jax
import pytest

pytest.register_assert_rewrite("support")
jax.config.update("jax_platforms", "braze,cpu")
braze.use()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def ops(pytestconfig):
    """The handlers of `handlers.cc`. Builds are kept in `target`, so that only the first run of the suite waits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(pytestconfig.rootpath / "target" / "test-cache"))
        yield braze.load_ops(pytestconfig.rootpath / "tests" / "handlers.cc", flags=["-O0"])
