"""Braze's compiler, PJRT plugin and command."""

from collections.abc import Callable

def run_command(arguments: list[str]) -> int:
    """Runs the `braze` command on the arguments that follow its name, and gives its exit code."""

def compile_directly(bytecode: bytes, load: Callable[[bytes], object]) -> object | None:
    """Compiles a module, and gives what `load` makes of the bytes that stand for the executable during that call.

    Gives `None` if the module is to go through jaxlib instead.
    """

def dtype_table() -> list[tuple[str, str, str, int, int | None]]:
    """For each dtype, its names in NumPy, MLIR and XLA, and its numbers in XLA and TensorFlow."""

def plan_text(fingerprint: str) -> str | None:
    """The plan of the executable that has this fingerprint, if it is alive."""

def restart_rounding(seed: int) -> None:
    """Makes the next call that rounds with this seed draw what the first one did."""

def set_callback_handler(handler: Callable[[int, list[bytes]], list[bytes]]) -> None:
    """Sets the function that runs the callbacks of every program. Only the first call counts."""

def handle_signals_on(main_thread: int) -> None:
    """Lets Python's signal handlers run, and raise, during the runs of the main thread, which has this identifier."""

def register_target(name: bytes, stages: list[object | None], api_version: int, for_cpu: bool) -> None:
    """Registers the handlers of the stages instantiate, prepare, initialize and execute."""

def register_type(name: str, id: object, info: object | None) -> None:
    """Registers the type of a handler's state, and gives it an id if it has none."""

def makes_state(handler: object) -> bool:
    """Whether the handler is that of an early stage, which makes a state for a later one."""

def exported_handlers(library: bytes) -> tuple[list[str], list[str]]:
    """The C functions that a shared library exports: those that are known to be handlers, and those that may be."""
