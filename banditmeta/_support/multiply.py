"""The product of small matrices, for compiled loops.

At these sizes BLAS spends most of its time on its call and on packing its operands. So the product is written out, as
BLAS's own innermost loop is: a tile of the result stays in vector registers while its terms are added up. Numba has no
vector type, so this one function is given as LLVM instructions.
"""

from functools import partial
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

#: Of one vector register. A processor with narrower ones takes two for each.
REGISTER_BITS = 512 if "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()) else 256
#: The rows of a tile. With two registers for each, the processor never waits for a sum, and none is put aside.
ROWS = 5
INDEX = cgutils.intp_t


@intrinsic  # type: ignore[untyped-decorator]
def multiply(_: Any, A: Any, B: Any, C: Any) -> Any:
    """Write C = A·B, for matrices of one type. A may be any view; the rows of B and of C must be contiguous."""
    return types.none(A, B, C), partial(_call, adds=False)


@intrinsic  # type: ignore[untyped-decorator]
def add_product(_: Any, A: Any, B: Any, C: Any) -> Any:
    """The same for C += A·B."""
    return types.none(A, B, C), partial(_call, adds=True)


def _call(context: Any, builder: Any, signature: Any, values: Any, *, adds: bool) -> None:
    """All calls share one function, which keeps compiling quick."""
    (dtype,) = {kind.dtype for kind in signature.args}
    arguments = []
    for kind, value in zip(signature.args, values, strict=True):
        array = context.make_array(kind)(context, builder, value)
        arguments += [
            array.data,
            *(n for part in (array.shape, array.strides) for n in cgutils.unpack_tuple(builder, part)),
        ]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"banditmeta_product_{dtype}_{adds}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        _Product(function, context.get_value_type(dtype), adds).write(2 * REGISTER_BITS // dtype.bitwidth)
    builder.call(function, arguments)


class _Matrix(NamedTuple):
    data: Any
    rows: Any
    columns: Any
    row_stride: Any
    column_stride: Any


class _Product:
    """Writes the instructions of that function."""

    def __init__(self, function: Any, number: Any, adds: bool) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.A, self.B, self.C = (_Matrix(*function.args[at : at + 5]) for at in (0, 5, 10))
        self.number = number
        self.adds = adds

    def write(self, width: int) -> None:
        with cgutils.for_range_slice(self.builder, INDEX(0), self.C.rows, INDEX(ROWS)) as (i, _):
            self._rows(i, width)
        self.builder.ret_void()

    def _rows(self, i: Any, width: int) -> None:
        """Cover them with tiles of this width while those are over half full, then of half of it, and so on."""
        builder, C = self.builder, self.C
        done = INDEX(0)
        while width:
            fits = builder.icmp_signed(">=", C.columns, INDEX(width))
            stop = builder.select(fits, builder.sub(C.columns, INDEX(width // 2)), done)
            count = builder.sdiv(builder.add(builder.sub(stop, done), INDEX(width - 1)), INDEX(width))
            with cgutils.for_range(builder, count) as tile:
                self._tile(i, builder.add(done, builder.mul(tile.index, INDEX(width))), width)
            done = self._least(builder.add(done, builder.mul(count, INDEX(width))), C.columns)
            width //= 2

    def _tile(self, i: Any, j: Any, width: int) -> None:
        """C[i : i + ROWS, j : j + width]. At C's edges the tile repeats the last row, or moves left."""
        builder, A, B, C = self.builder, self.A, self.B, self.C
        rows = [self._least(builder.add(i, INDEX(row)), builder.sub(C.rows, INDEX(1))) for row in range(ROWS)]
        left = self._least(j, builder.sub(C.columns, INDEX(width)))
        zeros = ir.VectorType(self.number, width)(None)
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        with cgutils.for_range(builder, A.columns) as term:
            b = self._load(B, term.index, left, width)
            for row, total in zip(rows, totals, strict=True):
                product = builder.fmul(self._repeat(self._load(A, row, term.index, 1), width), b, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        sums = list(map(builder.load, totals))
        if self.adds:  # Nothing more is added to the columns before j.
            moved = self._repeat(builder.bitcast(builder.sub(j, left), ir.VectorType(INDEX, 1)), width)
            is_new = builder.icmp_signed(">=", moved.type(list(range(width))), moved)
            news = (builder.select(is_new, new, zeros) for new in sums)
            sums = [builder.fadd(self._load(C, row, left, width), new) for row, new in zip(rows, news, strict=True)]
        for row, total in zip(rows, sums, strict=True):
            builder.store(total, self._address(C, row, left, width), align=1)

    def _least(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def _repeat(self, one: Any, width: int) -> Any:
        """A vector of one number, `width` times."""
        return self.builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), width)(None))

    def _load(self, M: _Matrix, i: Any, j: Any, width: int) -> Any:
        """M[i, j : j + width]."""
        return self.builder.load(self._address(M, i, j, width), align=1)

    def _address(self, M: _Matrix, i: Any, j: Any, width: int) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(i, M.row_stride), builder.mul(j, M.column_stride))
        return cgutils.pointer_add(builder, M.data, offset, ir.VectorType(self.number, width).as_pointer())
