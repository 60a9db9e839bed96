"""Products of small matrices, for compiled loops. At these sizes BLAS spends most of its time on packing its operands.

The compiler gives each innermost loop vector instructions. Such a loop takes several rows at once, so that a number is
used several times for each time that it is fetched.
"""

from typing import Any

from banditmeta._support.checks import Array
from banditmeta._support.compiled import subroutine

#: Numbers that stay in registers.
Four = tuple[Any, Any, Any, Any]


@subroutine
def multiply(A: Array, B: Array, C: Array) -> None:
    """Write C = A·B."""
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0
    add_product(A, B, C)


@subroutine
def add_product(A: Array, B: Array, C: Array) -> None:
    """C += A·B, two rows of C and four of B at a time. It is quickest where those rows are long."""
    m, n = C.shape
    pairs, fours = m - m % 2, len(B) - len(B) % 4
    for p in range(0, fours, 4):
        for i in range(0, pairs, 2):
            upper, lower = _four(A, i, p), _four(A, i + 1, p)
            for j in range(n):
                b = B[p, j], B[p + 1, j], B[p + 2, j], B[p + 3, j]
                C[i, j] += _inner(upper, b)
                C[i + 1, j] += _inner(lower, b)
        for i in range(pairs, m):
            last = _four(A, i, p)
            for j in range(n):
                C[i, j] += _inner(last, (B[p, j], B[p + 1, j], B[p + 2, j], B[p + 3, j]))
    for p in range(fours, len(B)):
        for i in range(m):
            a = A[i, p]
            for j in range(n):
                C[i, j] += a * B[p, j]


@subroutine
def inner_products(A: Array, B: Array, C: Array, depth: int, is_symmetric: bool) -> None:
    """Write C = A[:, :depth]·B[:, :depth]ᵀ, four rows by four columns at a time. At C's edges the last one is repeated.

    If the product `is_symmetric`, only its lower triangle is sure to be written.
    """
    m, n = C.shape
    for i0 in range(0, m, 4):
        i1, i2, i3 = min(i0 + 1, m - 1), min(i0 + 2, m - 1), min(i0 + 3, m - 1)
        a0, a1, a2, a3 = A[i0], A[i1], A[i2], A[i3]
        for j0 in range(0, i0 + 1 if is_symmetric else n, 4):
            j1, j2, j3 = min(j0 + 1, n - 1), min(j0 + 2, n - 1), min(j0 + 3, n - 1)
            b0, b1, b2, b3 = B[j0], B[j1], B[j2], B[j3]
            zero = C.dtype.type(0)
            c0 = c1 = c2 = c3 = zero, zero, zero, zero
            for p in range(depth):
                b = b0[p], b1[p], b2[p], b3[p]
                c0 = _plus_multiple(c0, a0[p], b)
                c1 = _plus_multiple(c1, a1[p], b)
                c2 = _plus_multiple(c2, a2[p], b)
                c3 = _plus_multiple(c3, a3[p], b)
            C[i0, j0], C[i0, j1], C[i0, j2], C[i0, j3] = c0
            C[i1, j0], C[i1, j1], C[i1, j2], C[i1, j3] = c1
            C[i2, j0], C[i2, j1], C[i2, j2], C[i2, j3] = c2
            C[i3, j0], C[i3, j1], C[i3, j2], C[i3, j3] = c3


@subroutine
def _four(A: Array, i: int, p: int) -> Four:
    return A[i, p], A[i, p + 1], A[i, p + 2], A[i, p + 3]


@subroutine
def _inner(a: Four, b: Four) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@subroutine
def _plus_multiple(c: Four, a: float, b: Four) -> Four:
    """c + a·b."""
    return c[0] + a * b[0], c[1] + a * b[1], c[2] + a * b[2], c[3] + a * b[3]
