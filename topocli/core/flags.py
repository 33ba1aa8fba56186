"""From a row of flags, which a vectorized test sets, to the list of those that are set."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from topocli.core.arrays import Array
from topocli.core.jit import helper, trailing_zeros


def room_for(width: int) -> tuple[Array, Array]:
    """The `flags` and the `listed` of a row."""
    return np.zeros(width + 64, np.uint8), np.empty(width + 1, np.uint32)


def _as_bits(context: Any, flags: Any, start: Any) -> Any:
    """64 flags as the bits of one integer, which takes a few vector instructions."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, lanes = context.make_array(flags), ir.VectorType(ir.IntType(8), 64)
        address = builder.gep(array(context, builder, arguments[0]).data, arguments[1:])
        loaded = builder.load(builder.bitcast(address, lanes.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, lanes(None)), ir.IntType(64))

    return types.int64(flags, types.int64), emit


_bits: Any = intrinsic(_as_bits)


@helper
def flagged(flags: Array, start: int, stop: int, listed: Array) -> int:
    """List the places of the flags that are set, and return how many there are."""
    count = 0
    for first in range(start, stop, 64):
        word = _bits(flags, first)
        if stop - first < 64:
            word &= (1 << (stop - first)) - 1
        while word:
            listed[np.uint64(count)] = first + trailing_zeros(word)
            word &= word - 1
            count += 1
    return count
