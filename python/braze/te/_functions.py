"""From tensors to functions, and from functions to machine code that runs on arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from braze import _modes, _native
from braze.te._schedule import Schedule
from braze.te._values import Tensor, listed, unwrap_tensor, wrap_tensor


class Function:
    """Outputs as a function of placeholders, not yet compiled. Printing shows the loops of its schedule."""

    def __init__(self, name: str, arguments: Sequence[Tensor], schedule: Schedule | None = None) -> None:
        if not isinstance(name, str) or not isinstance(schedule, Schedule | None):
            raise TypeError("lower takes a name, then the tensors, and then a schedule or None")
        handles = [unwrap_tensor(argument) for argument in listed(arguments)]
        self._handle = _native.Function(name, handles, None if schedule is None else schedule._handle)
        self._loops = "The compiler chooses the loops." if schedule is None else str(schedule)
        self._in_jax: Callable[..., Any] | None = None
        self.name = name
        self.arguments = tuple(map(wrap_tensor, handles))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{own.name}: {own.dtype}{list(own.shape)}' for own in self.arguments)})"

    def __str__(self) -> str:
        return f"{self!r}\n{self._loops}"

    def to_stablehlo(self) -> str:
        """The function as a StableHLO module, schedule included."""
        return self._handle.to_stablehlo(has_locations=False)

    def to_jax(self) -> Callable[..., Any]:
        """A JAX function of the placeholders, which gives the output, or a tuple if there are several.

        On Braze it keeps its schedule, and is compiled with the program around it. Other back ends run its formulas.
        `vmap` runs it in a loop. It has no derivative, unless `jax.custom_vjp` or `jax.custom_jvp` gives it one.
        """
        from braze.te import _jax

        self._in_jax = self._in_jax or _jax.callable_of(self)
        return self._in_jax


class CompiledFunction:
    """A function in machine code. Any number of threads may call it at once."""

    def __init__(self, function: Function, executable: _native.Executable) -> None:
        self._function = function
        self._types = [(argument.dtype, argument.shape) for argument in function.arguments]
        self._by_mode: dict[_modes.Settings, _native.Executable] = {(): executable}
        self.name = function.name
        self.arguments = function.arguments

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def __call__(self, *arrays: object) -> None:
        """Runs on one NumPy or DLPack array for each argument, in place, and without the GIL.

        Raises:
            TypeError: An array is missing, or has the wrong dtype.
            ValueError: An array has the wrong shape or layout, or an output is read-only or overlaps another array.
            FloatingPointError: The arithmetic met a fault that `braze.errstate` or `BRAZE_TRAPS` traps.
        """
        if len(arrays) != len(self._types):
            raise TypeError(f"{self._function!r} takes {len(self._types)} arrays, outputs included, not {len(arrays)}")
        self._executable().run([self._checked(number, array) for number, array in enumerate(arrays)])

    def to_jax(self) -> Callable[..., Any]:
        """See `Function.to_jax`."""
        return self._function.to_jax()

    def _executable(self) -> _native.Executable:
        settings = _modes.in_force()
        if settings not in self._by_mode:
            if changed := _modes.changes_to_values(settings):
                raise NotImplementedError(
                    f"a direct call of {self.name} cannot change its arithmetic to {changed}: call its to_jax() instead"
                )
            self._by_mode[settings] = self._by_mode[()].with_traps(_modes.traps(settings))
        return self._by_mode[settings]

    def _checked(self, number: int, array: Any) -> Any:
        """The native module checks how the memory lies."""
        if not isinstance(array, np.ndarray | np.generic):
            array = self._imported(number, array)
        dtype, shape = self._types[number]
        if array.dtype != dtype:
            given = array.dtype if array.dtype.isnative else f"{array.dtype.name} in the other byte order"
            raise TypeError(f"{self._argument(number)} must be {dtype}, not {given}")
        if array.shape != shape:
            raise ValueError(f"{self._argument(number)} must have the shape {shape}, not {array.shape}")
        return array

    def _imported(self, number: int, array: Any) -> Any:
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"{self._argument(number)} must be a NumPy or DLPack array, not {type(array).__name__}. "
                "Inside jax.jit, call the function's to_jax()"
            )
        try:
            return np.from_dlpack(array)
        except Exception as error:
            raise TypeError(f"{self._argument(number)} cannot be shared through DLPack: {error}") from error

    def _argument(self, number: int) -> str:
        return f"argument {number} of {self.name} ({self.arguments[number].name})"


class Module(Mapping[str, CompiledFunction]):
    """Compiled functions, by name."""

    def __init__(self, functions: Sequence[CompiledFunction]) -> None:
        self._functions = {function.name: function for function in functions}

    def __repr__(self) -> str:
        return f"Module({list(self)})"

    def __getitem__(self, name: str) -> CompiledFunction:
        return self.lookup(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def lookup(self, name: str) -> CompiledFunction:
        """The function of this name, or `KeyError`."""
        if name not in self._functions:
            raise KeyError(f"the module has no function {name!r}, only {list(self)}")
        return self._functions[name]


def lower(name: str, arguments: Sequence[Tensor], schedule: Schedule | None = None) -> Function:
    """Makes a function that reads the placeholders among `arguments`, and writes the other tensors.

    Without a schedule, the compiler chooses the loops. Later steps of the schedule do not change the function.
    """
    return Function(name, arguments, schedule)


def build(functions: Function | Sequence[Function], target: str = "host") -> Module:
    """Compiles functions, whose names must differ, with the settings that the `BRAZE_*` variables have now.

    Args:
        functions: What `lower` has made.
        target: "host", or a code generator that this machine can run: "avx512", "avx2" or "cranelift".
    """
    lowered = listed(functions)
    if others := [function for function in lowered if not isinstance(function, Function)]:
        raise TypeError(f"build takes what te.lower(name, tensors, schedule) makes, not {others[0]!r:.200}")
    if not isinstance(target, str):
        raise TypeError(f"the target must be a name, such as 'host', not {target!r:.200}")
    executables = _native.build([function._handle for function in lowered], target)
    return Module([CompiledFunction(*pair) for pair in zip(lowered, executables, strict=True)])
