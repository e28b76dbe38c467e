"""Spherical harmonics and their couplings, as constant tables in e3nn's conventions.

e3nn computes the tables when a network is made. They are saved with it, which spares every
later job the seconds that importing e3nn takes.
"""

import torch
from torch import Tensor

L_MAX = 3
HARMONICS = (L_MAX + 1) ** 2
# (sender's l, edge's l) that couple to a scalar, and to a vector, with parity kept
SCALAR_PATHS = ((0, 0), (1, 1))
VECTOR_PATHS = ((0, 1), (1, 0), (1, 2))


def monomials(directions: Tensor) -> Tensor:
    """[3, ...] -> [16, ...]. On the unit sphere, degrees 2 and 3 span all harmonics to l = 3."""
    x, y, z = directions
    xx, yy, zz, xy = x * x, y * y, z * z, x * y
    cubics = [square * axis for square in (xx, yy, zz) for axis in (x, y, z)]
    return torch.stack([xx, yy, zz, xy, x * z, y * z, xy * z, *cubics])


def degree(order: int) -> slice:
    return slice(order**2, (order + 1) ** 2)


def angular_tables() -> dict[str, Tensor]:
    """`harmonics` maps monomials to harmonics; `coupling` maps (sender ⊗ monomial) to paths."""
    from e3nn import o3

    points = torch.randn(200, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points /= points.norm(dim=1, keepdim=True)
    values = o3.spherical_harmonics(list(range(L_MAX + 1)), points, True, normalization="norm")
    harmonics = torch.linalg.pinv(monomials(points.T).T) @ values
    columns = []
    for out, paths in enumerate((SCALAR_PATHS, VECTOR_PATHS)):
        for sender, edge in paths:
            block = torch.zeros(4, HARMONICS, 2 * out + 1, dtype=torch.float64)
            symbols = o3.wigner_3j(sender, edge, out, dtype=torch.float64)
            block[degree(sender), degree(edge)] = symbols * (2 * out + 1) ** 0.5
            columns.append(block)
    coupling = torch.einsum("ml,slp->smp", harmonics, torch.cat(columns, 2))
    return {"harmonics": harmonics, "coupling": coupling.flatten(0, 1)}
