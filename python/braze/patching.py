"""Replaces a function of another library, in a way that stacks and can be undone."""

import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, Self

__all__ = ["Patch", "patch_function"]

_ABSENT = object()


def patch_function(
    fn: Callable[..., Any] | property, modules: Iterable[object], *, name: str | None = None
) -> Callable[[Callable[..., Any]], "Patch"]:
    """A decorator that installs its function in place of `fn`, which it gets as its first argument.

        @patch_function(jnp.mean, [jnp])
        def logged_mean(original, *arguments, **options):
            print("mean")
            return original(*arguments, **options)

        logged_mean.undo()

    Args:
        fn: The function, method or property. The patch has its name, docstring and signature.
        modules: The modules or classes to install the patch in. If one refuses, none is changed.
        name: The attribute to set, where that is not `fn`'s own name.
    """
    original = fn.fget if isinstance(fn, property) else fn
    if not callable(original):
        raise TypeError(f"only a function, a method or a property can be patched, not {fn!r}")
    attribute = getattr(original, "__name__", "") if name is None else name
    if not attribute.isidentifier():
        raise TypeError(f"{fn!r} has no name to be installed under: give one as name=")
    owners = list(modules) if isinstance(modules, Iterable) else None
    if owners is None or not all(hasattr(owner, "__dict__") for owner in owners):
        raise TypeError(f"expected a list of modules or classes, but got {modules!r}")

    def install(replacement: Callable[..., Any]) -> Patch:
        if not callable(replacement):
            raise TypeError(f"{attribute} cannot be replaced by {replacement!r}, which is not callable")
        return Patch(original, replacement, owners, attribute)

    return install


class Patch:
    """The function that `patch_function` installs and returns. As a context manager, it is undone on exit."""

    # With its own state in slots, a patch can take over the `__dict__` of an original that is a patch too.
    __slots__ = ("__dict__", "__weakref__", "_attribute", "_displaced", "_original", "_replacement")

    def __init__(
        self, original: Callable[..., Any], replacement: Callable[..., Any], owners: list[object], attribute: str
    ) -> None:
        functools.update_wrapper(self, original)
        self._original, self._attribute = original, attribute
        self._replacement: Callable[..., Any] | None = replacement
        # By identity, each owner and what it held before.
        self._displaced: dict[int, tuple[object, object]] = {}
        try:
            for owner in owners:
                self._displaced.setdefault(id(owner), (owner, vars(owner).get(attribute, _ABSENT)))
                setattr(owner, attribute, self._as_attribute_of(owner))
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        """Puts back what each module held before. Patches may be undone in any order, and more than once.

        Whoever still holds this patch, such as a later one, gets the original's behaviour from it.
        """
        self._replacement = None
        for owner, previous in self._displaced.values():
            # Under something newer, this patch stays as a pass-through until it comes to the top.
            if _function_in(vars(owner).get(self._attribute)) is not self:
                continue
            if previous is _ABSENT:
                delattr(owner, self._attribute)
            else:
                setattr(owner, self._attribute, previous)
            if isinstance(uncovered := _function_in(previous), Patch) and uncovered.is_undone:
                uncovered.undo()

    @property
    def is_undone(self) -> bool:
        return self._replacement is None

    def _as_attribute_of(self, owner: object) -> object:
        """In a class, a patch has to bind as the attribute that it replaces did."""
        held = inspect.getattr_static(owner, self._attribute, self) if isinstance(owner, type) else self
        if isinstance(held, property):
            return held.getter(self)
        if isinstance(held, classmethod | functools.cached_property):
            kind = "class method" if isinstance(held, classmethod) else "cached property"
            raise TypeError(f"{self._attribute} is a {kind} of {owner!r}, and those cannot be patched")
        return staticmethod(self) if isinstance(held, staticmethod) or not hasattr(held, "__get__") else self

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if (replacement := self._replacement) is None:
            return self._original(*arguments, **options)
        return replacement(self._original, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """The original's own methods, such as a ufunc's `reduce`, are still there, and are not patched."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __get__(self, instance: object, _owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else types.MethodType(self, instance)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.undo()

    def __reduce__(self) -> str:
        """Like a function, a patch is pickled as its name, and is its own copy."""
        return str(getattr(self, "__qualname__", self._attribute))

    def __repr__(self) -> str:
        return f"<patch of {self._original!r}>"


def _function_in(attribute: object) -> object:
    if isinstance(attribute, property):
        return attribute.fget
    return attribute.__func__ if isinstance(attribute, staticmethod) else attribute
