"""Traps and arithmetic modes. They reach the compiler as metadata on each op, which is part of JAX's cache keys."""

import contextlib
import enum
import operator
import threading
from typing import Any, Literal

_Action = Literal["raise", "warn", "ignore"]

# Pairs of a setting's name and its value.
Settings = tuple[tuple[str, str], ...]

_PLAIN_ARITHMETIC = {"half_overflow": "inf", "rounding": "nearest", "subnormals": "keep", "beyond_int32": "nearest"}


class _Unchanged(enum.Enum):
    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "unchanged"


_UNCHANGED = _Unchanged.UNCHANGED


class _Entered(threading.local):
    def __init__(self) -> None:
        # For each mode that the thread is in, JAX's context manager and all the settings that then hold.
        self.stack: list[tuple[Any, Settings]] = []


_ENTERED = _Entered()


class _Mode(contextlib.ContextDecorator):
    """A context manager and a decorator, which any number of threads may be in, each any number of times."""

    def __init__(self, **tags: str) -> None:
        self._tags = tags

    def __enter__(self) -> None:
        # Importing JAX freezes its environment variables, so `import braze` must not do it.
        from jax.experimental.xla_metadata import set_xla_metadata

        metadata = set_xla_metadata(**{f"braze_{name}": value for name, value in self._tags.items()})
        metadata.__enter__()
        _ENTERED.stack.append((metadata, tuple(sorted((dict(in_force()) | self._tags).items()))))
        _share_traps()

    def __exit__(self, *exception: object) -> None:
        _ENTERED.stack.pop()[0].__exit__(*exception)
        _share_traps()


def _share_traps() -> None:
    from braze import _native

    _native.set_traps(traps(in_force()))


def in_force() -> Settings:
    """What the modes that this thread is in have set, for code that runs outside JAX."""
    return _ENTERED.stack[-1][1] if _ENTERED.stack else ()


def traps(settings: Settings) -> list[tuple[str, str]]:
    """Each trap that the settings name, and its action."""
    return [(name, value) for name, value in settings if name not in _PLAIN_ARITHMETIC]


def changes_to_values(settings: Settings) -> dict[str, str]:
    """The settings under which some op gives other values than by default."""
    return {name: value for name, value in settings if _PLAIN_ARITHMETIC.get(name, value) != value}


def errstate(
    *,
    all: _Action | None = None,
    invalid: _Action | None = None,
    divide: _Action | None = None,
    over: _Action | None = None,
    int_over: _Action | None = None,
) -> _Mode:
    """Says which faults Braze reports, with the op, the source line and the element.

    Use it as a context manager or a decorator: around a jitted call, around eager code, or inside a traced function.
    Each argument is "raise", for a `jax.errors.JaxRuntimeError`; "warn", for one `RuntimeWarning` for each source line
    once the call has finished; or "ignore". A kind that is not named stays as it is outside.

    Args:
        all: The setting for every kind that is not named.
        invalid: NaN from operands that hold none, or a float converted to an integer that cannot hold it.
        divide: An exact infinity from finite operands, or an integer divided by zero.
        over: A finite result that is too large for its float dtype.
        int_over: A result that is too large for its signed integer dtype.
    """
    kinds = {"invalid": invalid, "divide": divide, "over": over, "int_over": int_over}
    for name, action in {"all": all, **kinds}.items():
        _check_choice(name, action, ("raise", "warn", "ignore", None))
    tags = {name: chosen for name, action in kinds.items() if (chosen := action or all)}
    # This takes back the wider meaning that `ipu_floating_point` gives to `invalid`.
    return _Mode(**tags, **({"nan_operand": "ignore"} if "invalid" in tags else {}))


def float_mode(
    half_overflow: Literal["inf", "nan", "saturate"] | _Unchanged = _UNCHANGED,
    stochastic_rounding: int | _Unchanged | None = _UNCHANGED,
    flush_subnormals: bool | _Unchanged = _UNCHANGED,
) -> _Mode:
    """Changes Braze's arithmetic to that of low-precision hardware. It is used as `errstate` is.

    A setting that is not named stays as it is outside, where it is at first "inf", None and False.

    Args:
        half_overflow: What a float16 result that is too large becomes: infinity, NaN, or 65504 with its sign. Under
            "nan" and "saturate", what would be an exact infinity is NaN.
        stochastic_rounding: A seed below 2**32, or None to round to nearest. It applies to floats of under 32 bits.
            Each call of a program draws afresh. Calling `float_mode` starts the seed's sequence again.
        flush_subnormals: Whether arithmetic reads and writes a subnormal as zero.
    """
    tags: dict[str, str] = {}
    if half_overflow is not _UNCHANGED:
        _check_choice("half_overflow", half_overflow, ("inf", "nan", "saturate"))
        tags["half_overflow"] = half_overflow
    if flush_subnormals is not _UNCHANGED:
        _check_choice("flush_subnormals", flush_subnormals, (False, True))
        tags["subnormals"] = "flush" if flush_subnormals else "keep"
    if stochastic_rounding is not _UNCHANGED:
        tags["rounding"] = _start_rounding(stochastic_rounding)
    return _Mode(**tags)


def ipu_floating_point(
    inv: bool = False, div0: bool = False, oflo: bool = False, nanoo: bool = False, esr: bool = False
) -> _Mode:
    """Sets all traps and modes as on Graphcore's IPU, by its names. It is used as `errstate` is.

    A float that is beyond int32 converts to -2**31.

    Args:
        inv: Raise on an invalid value, and on any NaN operand.
        div0: Raise on division by zero.
        oflo: Raise on overflow, of floats and of signed integers.
        nanoo: A float16 overflow gives NaN, which counts as invalid. Otherwise it saturates.
        esr: Round stochastically. The sequence of the seed 0 goes on from where it was.
    """
    for name, flag in {"inv": inv, "div0": div0, "oflo": oflo, "nanoo": nanoo, "esr": esr}.items():
        _check_choice(name, flag, (False, True))
    traps = {"invalid": inv, "nan_operand": inv, "divide": div0, "over": oflo, "int_over": oflo}
    return _Mode(
        **{name: "raise" if is_on else "ignore" for name, is_on in traps.items()},
        half_overflow="nan" if nanoo else "saturate",
        rounding="0" if esr else "nearest",
        beyond_int32="least",
    )


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _start_rounding(seed: int | None) -> str:
    if seed is None:
        return "nearest"
    if isinstance(seed, bool) or not 0 <= (number := operator.index(seed)) < 2**32:
        raise ValueError(f"stochastic_rounding must be None or a seed from 0 to 2**32 - 1, not {seed!r}")
    from braze import _native

    _native.restart_rounding(number)
    return str(number)
