"""Settings of the models that predict energies only, and of their validation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from luciola.settings.section import AnyCase, Section

Counts = Annotated[str, AnyCase, Field(pattern="^(none|b?p?d?)$", min_length=1)]


class Topology(Section):
    beta0: Counts = "p"
    """What is counted of the β₀ bars in each bin: `b` births, `p` those that persist, `d` deaths,
    several of them in that order, or `none`."""
    beta1: Counts = "p"
    """Likewise for β₁, the loops."""
    beta2: Counts = "p"
    """Likewise for β₂, the voids."""
    ppi: Counts = "d"
    """Likewise for the pairs of atoms, whose bars end at their distance."""
    resolution: int = Field(10, ge=1, le=100)
    """Bins in each Å."""
    range: float = Field(10, ge=1, le=50)
    """Largest distance, in Å."""
    by_element: bool = True
    """With several elements, add each one's own barcodes and each pair's distances."""

    @model_validator(mode="after")
    def _counts_something(self) -> Self:
        if {self.beta0, self.beta1, self.beta2, self.ppi} == {"none"}:
            raise ValueError("every kind of bar is `none`")
        return self


class Boosting(Section):
    trees: int = Field(1000, ge=1, le=100_000)
    """LightGBM's number of trees. These seven are what tuning chooses."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """Its shrinkage."""
    leaves: int = Field(31, ge=2, le=4096)
    """Most leaves of a tree."""
    depth: int = Field(7, ge=1, le=30)
    """Most levels of a tree."""
    leaf_size: int = Field(10, ge=1)
    """Fewest structures in a leaf."""
    feature_share: float = Field(0.5, gt=0, le=1)
    """Share of the features that a tree sees."""
    l2: float = Field(0.1, ge=0)
    """Penalty on the leaves' values."""


Tuner = Literal["whale", "grey_wolf", "bayesian"]


class Tuning(Section):
    method: Annotated[Literal["auto", "none", Tuner], AnyCase] = "auto"
    """How `boosting` is tuned, from 100 labels on. `auto` is `whale` for the `coulomb` model, and
    `none` for `topology`."""
    whales: int = Field(8, ge=3, le=200)
    """Sets of hyperparameters that are tried in each iteration."""
    iterations: int = Field(6, ge=1, le=1000)
    """Iterations of the tuning, including the first."""
    folds: int = Field(3, ge=1, le=5)
    """How many fifths of the labels are held out in turn to score a point."""
    tent_map: bool = True
    """Start the whales from a chaotic sequence. With this and the next two off, MSFWOA is WOA."""
    cosine_factor: bool = True
    """Shrink their steps along a cosine, not a line."""
    inertia_weight: bool = True
    """Scale the position that a whale follows by 0.4 to 1.4."""


Compared = Literal[
    "msfwoa", "woa", "grey_wolf", "bayesian", "lightgbm", "random_forest", "gbdt", "xgboost", "gnn"
]


class Validation(Section):
    models: list[Annotated[Compared, AnyCase]] = []
    """If any are named, `luciola run` cross-validates them on `data` instead of searching: the
    tuners `msfwoa`, `woa`, `grey_wolf` and `bayesian`; untuned `lightgbm`, `random_forest`, `gbdt`
    and `xgboost`; and `gnn`. All but the last see Coulomb-matrix eigenvalues."""
    splits: list[Annotated[Literal["random", "twins"], AnyCase]] = Field(
        ["random", "twins"], min_length=1
    )
    """Folds at `random`, and folds that keep near-identical `twins` together."""
    folds: int = Field(10, ge=2, le=100)
    """Of each split."""
    outliers: float = Field(6, gt=1)
    """Structures whose energy is this many standard deviations from the median are left
    out."""
