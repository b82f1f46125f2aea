"""Times two scheduled tensor expressions: a matrix product beside faer's, and a blur beside its unfused schedule.

`BRAZE_NUM_THREADS` sets the threads of all of them.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from braze import te


def has_avx512() -> bool:
    x = te.placeholder((1,))
    try:
        te.build(te.lower("probe", [x, -x]), target="avx512")
    except ValueError:
        return False
    return True


SIDE = 1024
# A block of sums fills three quarters of the registers: 16 of 8 lanes, or 32 of 16.
LANES, BLOCK_COLUMNS = (16, 64) if has_avx512() else (8, 16)
STRIP, BLOCK_ROWS, UNROLLED = 64, 6, 4
ROWS, COLUMNS, BAND = 3000, 4000, 16


def product() -> te.Function:
    """A strip of `b` is packed once, and stays in cache while blocks of results are summed in registers."""
    a, b = (te.placeholder((SIDE, SIDE), name=name) for name in "ab")
    k = te.reduce_axis((0, SIDE))
    c = te.compute((SIDE, SIDE), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")

    schedule = te.Schedule(c)
    block = schedule.cache_write(c)
    strip = schedule.cache_read(b, "local", [block])
    j_strip, j = schedule[c].split(c.op.axis[1], STRIP)
    i_block, j_block, i, j = schedule[c].tile(c.op.axis[0], j, BLOCK_ROWS, BLOCK_COLUMNS)
    schedule[c].reorder(j_strip, i_block, j_block, i, j)
    schedule[c].parallel(j_strip)
    schedule[c].unroll(i)
    schedule[c].vectorize(j)

    schedule[block].compute_at(c, j_block)
    i, j = block.op.axis
    k_outer, k_inner = schedule[block].split(k, UNROLLED)
    schedule[block].reorder(k_outer, k_inner, i, j)
    schedule[block].unroll(k_inner)
    schedule[block].unroll(i)
    schedule[block].vectorize(j)

    schedule[strip].compute_at(c, j_strip)
    schedule[strip].vectorize(strip.op.axis[1])
    return te.lower("product", [a, b, c], schedule)


def faer_product() -> te.CompiledFunction:
    """For Cranelift, an unscheduled product of this size is one call of faer, which uses the widest vectors."""
    a, b = (te.placeholder((SIDE, SIDE)) for _ in range(2))
    return te.build(te.lower("faer", [a, b, a @ b]), target="cranelift").lookup("faer")


def blur(is_fused: bool = True) -> te.Function:
    """A box filter of 3 by 3: along the rows, then down the columns. Fused, a band of rows stays in cache between."""
    image = te.placeholder((ROWS + 2, COLUMNS + 2), name="image")
    across = te.compute(
        (ROWS + 2, COLUMNS), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) * (1 / 3), name="across"
    )
    blurred = te.compute(
        (ROWS, COLUMNS), lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) * (1 / 3), name="blurred"
    )

    schedule = te.Schedule(blurred)
    band, _ = schedule[blurred].split(blurred.op.axis[0], BAND)
    schedule[blurred].parallel(band)
    schedule[blurred].vectorize(blurred.op.axis[1])
    schedule[across].vectorize(across.op.axis[1])
    if is_fused:
        schedule[across].compute_at(blurred, band)
    else:
        schedule[across].parallel(across.op.axis[0])
    return te.lower("fused_blur" if is_fused else "unfused_blur", [image, blurred], schedule)


def compiled(function: te.Function) -> te.CompiledFunction:
    return te.build(function).lookup(function.name)


def arrays_for(function: te.CompiledFunction) -> list[Any]:
    """Small integers, which no order of a sum rounds differently. The last array is for the output."""
    rng = np.random.default_rng(0)
    return [rng.integers(0, 9, tensor.shape).astype(tensor.dtype) for tensor in function.arguments]


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def race(rivals: Sequence[te.CompiledFunction]) -> None:
    arrays = [arrays_for(rival) for rival in rivals]
    rounds = [[seconds(rival, *own) for rival, own in zip(rivals, arrays, strict=True)] for _ in range(40)]
    np.testing.assert_array_equal(arrays[0][-1], arrays[1][-1])
    first, second = np.median(rounds, axis=0) * 1e3
    print(f"{rivals[0].name}: {first:.2f} ms, {rivals[1].name}: {second:.2f} ms, so {second / first:.2f}x the speed\n")


def main() -> None:
    for function, rival in (product(), faer_product()), (blur(), compiled(blur(is_fused=False))):
        print(function)
        race([compiled(function), rival])


if __name__ == "__main__":
    main()
