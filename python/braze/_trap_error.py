"""Makes the exception of a trap. The native library calls this from within the run that has failed."""

import inspect
import sys
import traceback

from jax.errors import JaxRuntimeError

from braze._jax_internals import JAX_PACKAGES

_NOT_THE_USERS = frozenset({"braze", *JAX_PACKAGES, *sys.stdlib_module_names} - {"__main__"})
_MAX_CALLERS = 6


def class_that_makes(report: str) -> type[JaxRuntimeError]:
    """Python raises an exception in a given thread by its class alone.

    The report has the frames inside the program. Those around it are added here, because a compiled program knows only
    the place that first called it.
    """
    callers = [
        f"\n  at {frame.f_code.co_filename}:{line} in {frame.f_code.co_qualname}"
        for frame, line in traceback.walk_stack(inspect.currentframe())
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS
    ]
    message = report + "".join(caller for caller in callers[:_MAX_CALLERS] if caller not in report)
    return type("Trap", (JaxRuntimeError,), {"__new__": lambda _class: JaxRuntimeError(message)})
