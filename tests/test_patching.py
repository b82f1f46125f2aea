"""`braze.patching`: installing, stacking and undoing."""

import copy
import functools
import inspect
import itertools
import pickle
import sys
import types

import jax
import jax.numpy as jnp
import pytest
from braze.patching import patch_function


def greet(name, *, mark="!"):
    """Says hello."""
    return f"hello {name}{mark}"


def module_with(**attributes):
    module = types.ModuleType("library")
    vars(module).update(attributes)
    return module


def appending(suffix):
    return lambda original, *arguments, **options: original(*arguments, **options) + suffix


def test_a_patch_is_installed_everywhere_and_looks_like_the_original():
    first, second = module_with(greet=greet), module_with(greet=greet)

    @patch_function(greet, (module for module in [first, second, first]))
    def shout(original, name, **options):
        """Says it aloud."""
        assert original is greet
        return original(name, **options).upper()

    assert first.greet is second.greet is shout
    assert shout("you", mark="?") == "HELLO YOU?"
    assert (shout.__name__, shout.__doc__, shout.__module__) == ("greet", "Says hello.", __name__)
    assert inspect.signature(shout) == inspect.signature(greet)
    assert not shout.is_undone
    shout.undo()
    assert shout.is_undone
    assert first.greet is second.greet is greet
    assert shout("you") == "hello you!"


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_stacked_patches_are_undone_in_any_order_and_twice(order):
    module = module_with(greet=greet)
    patches = {suffix: patch_function(module.greet, [module])(appending(suffix)) for suffix in "abc"}
    for suffix in order:
        assert module.greet("you") == "hello you!" + "".join(patches)
        patch = patches.pop(suffix)
        patch.undo()
        patch.undo()
    assert module.greet is greet


def test_undoing_again_spares_a_newer_patch():
    module = module_with(greet=greet)
    with patch_function(greet, [module])(appending("a")) as old:
        pass
    new = patch_function(greet, [module])(appending("b"))
    old.undo()
    assert module.greet is new


def test_a_patch_of_the_bare_function_hides_an_earlier_one_while_it_lasts():
    module = module_with(greet=greet)
    patch_function(greet, [module])(appending("a"))
    with patch_function(greet, [module])(appending("b")):
        assert module.greet("you") == "hello you!b"
    assert module.greet("you") == "hello you!a"


def test_undoing_leaves_what_another_library_has_put_on_top():
    module = module_with(greet=greet)
    patch = patch_function(greet, [module])(appending("a"))
    module.greet = theirs = functools.partial(appending("b"), module.greet)
    patch.undo()
    assert (module.greet, module.greet("you")) == (theirs, "hello you!b")


def test_each_module_gets_back_its_own_even_after_an_exception():
    own, lacking = module_with(greet=len), module_with()
    with pytest.raises(KeyError), patch_function(greet, [own, lacking])(appending("a")):
        assert own.greet("you") == lacking.greet("you") == "hello you!a"
        raise KeyError
    assert own.greet is len and not hasattr(lacking, "greet")


def test_a_patch_may_have_another_name():
    module = module_with(alias=greet)
    with patch_function(greet, [module], name="alias")(appending("a")):
        assert module.alias("you") == "hello you!a" and not hasattr(module, "greet")
    assert module.alias is greet


def test_methods_and_properties_bind_as_before():
    class Base:
        def inherited(self):
            return self.text

    class Thing(Base):
        text = "thing"
        value = property(lambda self: self.text, lambda self, text: setattr(self, "text", text))
        static = staticmethod(greet)
        builtin = repr

        def method(self, end):
            return self.text + end

    before = dict(vars(Thing))
    names = ["inherited", "value", "static", "builtin", "method"]
    patches = [patch_function(getattr(Thing, name), [Thing], name=name)(appending(s)) for s in "ab" for name in names]
    thing = Thing()
    thing.value = "x"
    assert (thing.inherited(), thing.value, thing.method("."), Thing.method(thing, ".")) == ("xab",) * 2 + ("x.ab",) * 2
    assert (thing.static("you"), thing.builtin(1)) == ("hello you!ab", "1ab")
    for patch in patches:
        patch.undo()
    assert dict(vars(Thing)) == before


def test_a_patch_is_pickled_and_copied_like_a_function():
    with patch_function(greet, [sys.modules[__name__]])(appending("a")) as patch:
        assert pickle.loads(pickle.dumps(patch)) is copy.deepcopy(patch) is patch


def test_a_function_of_jax_can_be_patched_and_transformed():
    with patch_function(jnp.sin, [jnp])(lambda original, x: 2 * original(x)):
        assert jax.jit(jax.grad(jnp.sin))(0.0) == 2
    assert jax.grad(jnp.sin)(0.0) == 1
    with patch_function(jnp.add, [jnp])(lambda original, *operands: -original(*operands)):
        assert (jnp.add(1, 2), jnp.add.reduce(jnp.arange(4))) == (-3, 6)


@pytest.mark.parametrize(
    ("fn", "modules", "replacement", "message"),
    [
        ("greet", [], len, "can be patched, not 'greet'"),
        (lambda: 0, [], len, "no name"),
        (functools.partial(greet), [], len, "no name"),
        (greet, copy, len, "a list of modules"),
        (greet, ["copy"], len, "a list of modules"),
        (greet, [], None, "not callable"),
    ],
)
def test_bad_arguments_are_refused(fn, modules, replacement, message):
    with pytest.raises(TypeError, match=message):
        patch_function(fn, modules)(replacement)


@pytest.mark.parametrize(
    ("owner", "message"),
    [
        (int, "immutable"),
        (type("Thing", (), {"greet": classmethod(greet)}), "class method"),
        (type("Thing", (), {"greet": functools.cached_property(greet)}), "cached property"),
    ],
)
def test_if_one_owner_refuses_none_is_changed(owner, message):
    module = module_with(greet=greet)
    with pytest.raises(TypeError, match=message):
        patch_function(greet, [module, owner])(appending("a"))
    assert module.greet is greet
