from ase.calculators.lj import LennardJones


def lennard_jones(epsilon: float, sigma: float) -> LennardJones:
    return LennardJones(epsilon=epsilon, sigma=sigma, rc=100 * sigma)
