"""StableHLO's quantized types, against the spec's formulas in NumPy. Scales are powers of two, so those are exact."""

from typing import NamedTuple

import jax
import ml_dtypes
import numpy as np
import pytest
from braze import _native, dtypes
from jax import lax
from jax.extend.backend import get_compile_options


class Quantized(NamedTuple):
    storage: str
    scale: object
    zero: object = 0
    axis: int | None = None
    bounds: tuple[int, int] | None = None
    expressed: str = "f32"

    def __str__(self):
        pairs = ", ".join(f"{float(scale):.17e}:{zero}" for scale, zero in np.broadcast(self.scale, self.zero))
        bounds = "<{}:{}>".format(*self.bounds) if self.bounds else ""
        channels = f", {pairs}" if self.axis is None else f":{self.axis}, {{{pairs}}}"
        return f"!quant.uniform<{self.storage}{bounds}:{self.expressed}{channels}>"

    @property
    def dtype(self):
        return dtypes.from_mlir(self.storage.replace("u", "ui"))

    @property
    def range(self):
        return self.bounds or (ml_dtypes.iinfo(self.dtype).min, ml_dtypes.iinfo(self.dtype).max)

    def parameters(self, rank):
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return np.reshape(self.scale, shape), np.reshape(self.zero, shape)

    def quantize(self, x):
        scale, zero = self.parameters(np.ndim(x))
        return np.rint(np.clip(np.float64(x) / scale + zero, *self.range)).astype(np.int64).astype(self.dtype)

    def dequantize(self, integers):
        scale, zero = self.parameters(integers.ndim)
        return (integers.astype(np.int64) - zero) * np.float64(scale)

    def draw(self, *shape, seed=0):
        return np.array(np.random.default_rng(seed).integers(*self.range, shape, endpoint=True)).astype(self.dtype)


def tensor(shape, element):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def check(op, operands, expected, result):
    """Runs `op` on arrays, each with its element type. In it, `TYPES` stands for its signature.

    jaxlib verifies the program, but takes no quantized type at the borders of `main`.
    """
    *inputs, output = [
        (tensor(array.shape, dtypes.to_mlir(array.dtype)), tensor(array.shape, element))
        for array, element in [*operands, (expected, result)]
    ]
    named = list(zip("abcde", inputs, strict=False))
    parameters = ", ".join(f"%stored_{name}: {stored}" for name, (stored, _) in named)
    casts = "".join(f"%{name} = stablehlo.bitcast_convert %stored_{name} : ({a}) -> {b}\n" for name, (a, b) in named)
    op = op.replace("TYPES", f"({', '.join(ty for _, ty in inputs)}) -> {output[1]}")
    text = f"""func.func @main({parameters}) -> {output[0]} {{
        {casts}%result = {op}
        %stored = stablehlo.bitcast_convert %result : ({output[1]}) -> {output[0]}
        return %stored : {output[0]}
    }}"""
    device = jax.devices("braze")[0]
    executable = device.client.compile_and_load(text, [device], get_compile_options(1, 1))
    (actual,) = executable.execute([jax.device_put(array, device) for array, _ in operands])
    np.testing.assert_array_equal(actual, expected, strict=True)


def powers(count, least):
    return 2.0 ** (least + np.arange(count) % 3)


A, B = Quantized("i8", 0.25, -7), Quantized("i8", 0.5, 20)
KINDS = [
    A,
    Quantized("u8", 0.125, 200),
    Quantized("i8", 0.5, bounds=(-127, 100)),
    Quantized("i4", 4.0, 3),
    Quantized("u2", 8.0, 1),
    Quantized("i16", 2.0**-10, -30000),
    Quantized("i8", 0.5, -128, expressed="bf16"),
    Quantized("u8", 0.5, 3, expressed="f16"),
    Quantized("i8", powers(5, -3), [-128, 0, 1, 50, 127], axis=1),
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_quantizing_rounds_ties_to_even_and_saturates(kind):
    floats = np.append(np.arange(-1199, 1199) / 16, [np.inf, -np.inf]).astype(dtypes.from_mlir(kind.expressed))
    floats, integers = floats.reshape(-1, 5, 4), kind.draw(30, 5, 4)
    check("stablehlo.uniform_quantize %a : TYPES", [(floats, kind.expressed)], kind.quantize(floats), kind)
    expected = kind.dequantize(integers).astype(floats.dtype)
    check("stablehlo.uniform_dequantize %a : TYPES", [(integers, kind)], expected, kind.expressed)
    other = B._replace(expressed=kind.expressed)
    check("stablehlo.uniform_quantize %a : TYPES", [(integers, kind)], other.quantize(expected), other)


def test_arguments_and_results_are_storage_integers(tmp_path):
    x, result = A.draw(9), Quantized("u8", 0.5, 100)
    types = tensor(x.shape, A), tensor(x.shape, result)
    text = "func.func @main(%x: {0}) -> {1} {{ %y = stablehlo.negate %x : ({0}) -> {1} return %y : {1} }}"
    program, argument, output = (tmp_path / name for name in ("negate.mlir", "x.npy", "y.npz"))
    program.write_text(text.format(*types))
    np.save(argument, x)
    assert _native.run_command(["run", str(program), str(argument), "-o", str(output)]) == 0
    with np.load(output) as results:
        np.testing.assert_array_equal(results["arr_0"], result.quantize(-A.dequantize(x)), strict=True)


def test_a_wide_zero_point_is_subtracted_exactly():
    kind, integers = Quantized("i32", 0.5, 2**31 - 2), np.int32([2**31 - 1, 2**31 - 5, -(2**31)])
    check("stablehlo.uniform_dequantize %a : TYPES", [(integers, kind)], np.float32([0.5, -1.5, -(2**31)]), "f32")


@pytest.mark.parametrize("kinds", [(A, A, A), (A, B, Quantized("i8", 1.0, 3))], ids=["same", "different"])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_arithmetic_is_that_of_the_floats(name, kinds):
    (left, right, result), x, y = kinds, A.draw(99), A.draw(99, seed=1)
    expected = result.quantize(getattr(np, name)(left.dequantize(x), right.dequantize(y)))
    check(f"stablehlo.{name} %a, %b : TYPES", [(x, left), (y, right)], expected, result)


def test_comparisons_choices_and_iota():
    x, y = A.draw(99), B.draw(99, seed=1)
    less = A.dequantize(x) < B.dequantize(y)
    check("stablehlo.compare LT, %a, %b, FLOAT : TYPES", [(x, A), (y, B)], less, "i1")
    check("stablehlo.select %a, %b, %c : TYPES", [(less, "i1"), (x, A), (y, A)], np.where(less, x, y), A)
    clamped = A.quantize(A.dequantize(x).clip(-10, 5))
    check("stablehlo.clamp %a, %b, %c : TYPES", [(B.quantize(-10), B), (x, A), (B.quantize(5), B)], clamped, A)
    check("stablehlo.is_finite %a : TYPES", [(x, A)], np.ones(99, bool), "i1")
    check('"stablehlo.iota"() {iota_dimension = 0} : TYPES', [], A.quantize(np.arange(50)), A)


def test_structured_ops_compute_in_floats():
    matrix, factor = np.float32([[4, 2], [2, 10]]), np.float32([[2, 0], [1, 3]])
    check("stablehlo.cholesky %a, lower = true : TYPES", [(A.quantize(matrix), A)], B.quantize(factor), B)
    x, four = A.draw(9, 1), np.float32([4])
    norm = '"stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {epsilon = 0.0 : f32, feature_index = 1} : TYPES'
    check(norm, [(x, A), *[(A.quantize(four), A)] * 4], B.quantize((A.dequantize(x) - 4) / 2 * 4 + 4), B)


def test_a_loop_carries_the_integers():
    x, ty = A.quantize(0.75), tensor((), A)
    loop = f"""stablehlo.while(%x = %a) : {ty}
        cond {{ %p = stablehlo.compare LT, %x, %b : ({ty}, {ty}) -> tensor<i1> stablehlo.return %p : tensor<i1> }}
        do {{ %y = stablehlo.add %x, %x : {ty} stablehlo.return %y : {ty} }}"""
    check(loop, [(x, A), (A.quantize(10), A)], A.quantize(12), A)


def test_moves_keep_the_integers_and_take_the_axis_along():
    rows = Quantized("i8", powers(3, 0), [1, 2, 3], axis=0)
    x, columns = rows.draw(3, 4), rows._replace(axis=1)
    check("stablehlo.transpose %a, dims = [1, 0] : TYPES", [(x, rows)], x.T, columns)
    check("stablehlo.reshape %a : TYPES", [(x, rows)], x.reshape(1, 3, 2, 2), columns)
    check("stablehlo.broadcast_in_dim %a, dims = [1, 2] : TYPES", [(x, rows)], np.stack([x, x]), columns)
    lone, repeated = Quantized("i8", [2.0], axis=0), Quantized("i8", [2.0] * 3, axis=0)
    check("stablehlo.broadcast_in_dim %a, dims = [0, 1] : TYPES", [(x[:1], lone)], x[[0, 0, 0]], repeated)
    pad = "stablehlo.pad %a, %b, low = [1, 1], high = [1, 1], interior = [0, 0] : TYPES"
    check(pad, [(x, A), (A.quantize(0), A)], np.pad(x, 1, constant_values=A.zero), A)


def region(element, op, result=None):
    ty, result = tensor((), element), tensor((), result or element)
    return f"({{^bb0(%x: {ty}, %y: {ty}): %z = {op} : ({ty}, {ty}) -> {result}\nstablehlo.return %z : {result}}})"


def test_regions_work_in_their_own_types():
    x, wide = A.draw(4, 70), Quantized("i32", 0.125, 5)
    add, floats = region(wide, "stablehlo.add %x, %y"), A.dequantize(x)
    total = f'"stablehlo.reduce"(%a, %b) {add} {{dimensions = array<i64: 1>}} : TYPES'
    check(total, [(x, A), (A.quantize(0), A)], wide.quantize(floats.sum(1)), wide)
    greatest = "stablehlo.reduce(%a init: %b) applies stablehlo.maximum across dimensions = [1] : TYPES"
    check(greatest, [(x, A), (A.quantize(-np.inf), A)], x.max(1), A)
    dims = "#stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], "
    dims += "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"
    scatter, rows = (
        f'"stablehlo.scatter"(%a, %b, %c) {add} {{scatter_dimension_numbers = {dims}}} : TYPES',
        [3, 0, 3, 1],
    )
    np.add.at(floats, rows, A.dequantize(x))
    check(scatter, [(x, A), (np.int32(rows), "i32"), (x, A)], wide.quantize(floats), wide)
    order = region(A, "stablehlo.compare LT, %x, %y", "i1")
    check(f'"stablehlo.sort"(%a) {order} {{dimension = 1}} : TYPES', [(x, A)], np.sort(x), A)


def contraction_kinds(channels, axis, result_axis):
    """The left operand's, the right one's and the result's."""
    scales, zeros = powers(channels, -4), np.arange(channels) * 9 - 20
    by_axis = Quantized("i8", scales, axis=axis)
    return [
        (Quantized("i8", 0.5), Quantized("i8", 0.25), Quantized("i32", 0.125)),
        (A, by_axis, Quantized("i32", scales * A.scale, axis=result_axis)),
        (A, by_axis, Quantized("i8", 8.0, 5)),
        (A, by_axis._replace(zero=zeros), Quantized("i8", scales * 64, zeros, axis=result_axis)),
        (Quantized("u8", 0.5, 255), Quantized("u8", 0.5, 128), Quantized("i32", 0.25, 9)),
        (Quantized("i4", 0.5, -8), Quantized("i4", 0.5, 1), Quantized("i8", 1.0)),
        # Wider than a byte, and so through floats.
        (
            A._replace(storage="i16", bounds=(-300, 300)),
            B._replace(storage="i16", bounds=(-99, 99)),
            A._replace(scale=256),
        ),
        (None, by_axis, None),
    ]


def check_contraction(op, function, shapes, kinds):
    left, right, result = kinds
    x, y = (left or A).draw(*shapes[0]), right.draw(*shapes[1], seed=1)
    floats = np.float32((left or A).dequantize(x)), np.float32(right.dequantize(y))
    expected = np.asarray(function(*jax.device_put(floats, jax.devices("cpu")[0])))
    operands = [(x, left) if left else (floats[0], "f32"), (y, right)]
    check(op, operands, result.quantize(expected) if result else expected, result or "f32")


@pytest.mark.parametrize("kinds", contraction_kinds(5, 0, 3) + contraction_kinds(2, 2, 0)[1:4])
def test_dots(kinds):
    op = "stablehlo.dot_general %a, %b, batching_dims = [1] x [2], contracting_dims = [4, 0] x [1, 3] : TYPES"
    shapes, dims = [(3, 2, 6, 4, 7), (5, 7, 2, 3)], (((4, 0), (1, 3)), ((1,), (2,)))
    left, right, result = kinds
    check_contraction(op, lambda x, y: lax.dot_general(x, y, dims), shapes, (left, right._replace(zero=0), result))


def test_a_sum_that_would_overflow_i32_is_taken_in_floats():
    kind, x, result = Quantized("u8", 1.0), np.full(40_000, 255, np.uint8), Quantized("i8", 2.0**25)
    check("stablehlo.dot %a, %b : TYPES", [(x, kind), (x, kind)], result.quantize(40_000 * 255**2), result)


@pytest.mark.parametrize("kinds", contraction_kinds(6, 3, 1))
@pytest.mark.parametrize(("feature_groups", "batch_groups", "holes"), [(1, 1, 1), (2, 1, 2), (1, 2, 1)])
def test_convolutions_pad_with_what_stands_for_zero(feature_groups, batch_groups, holes, kinds):
    op = f"""stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, f, 0, 1],
        window = {{stride = [2, 1], pad = [[1, 2], [-1, 1]], lhs_dilate = [1, {holes}], rhs_dilate = [2, 1],
                   reverse = [false, true]}}
        {{feature_group_count = {feature_groups}, batch_group_count = {batch_groups}}} : TYPES"""

    def convolve(x, y):
        window = (2, 1), [(1, 2), (-1, 1)], (1, holes), (2, 1)
        return lax.conv_general_dilated(x, y[:, ::-1], *window, ("NHWC", "HWIO", "NCHW"), feature_groups, batch_groups)

    check_contraction(op, convolve, [(4, 7, 6, 4), (3, 2, 4 // feature_groups, 6)], kinds)
