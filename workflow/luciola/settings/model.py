"""The typed settings. `docs/settings.md` is generated from the descriptions here."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from ase.data import atomic_numbers, chemical_symbols
from pydantic import Field, field_validator, model_validator

from luciola.settings.formulas import numbers_of
from luciola.settings.regression import Boosting, Topology, Tuning, Validation
from luciola.settings.reservoirs import Reference, needed_references
from luciola.settings.secrets import secrets_in
from luciola.settings.section import AnyCase, Section
from luciola.settings.sources import Data, Sampling
from luciola.settings.system import System
from luciola.settings.targets import Rerank, Target

# What a key left blank means, by network: blocks, channels and body_steps.
_NETWORKS = {"compact": (2, 2, 300), "nara": (3, 32, 3000)}


class Surrogate(Section):
    model: Annotated[Literal["gnn", "topology", "coulomb"], AnyCase] = "gnn"
    """The model that is searched in the target's place. `topology` and `coulomb` predict
    only energies, of free clusters."""
    network: Annotated[Literal["compact", "nara"], AnyCase] = "compact"
    """`compact` has a physical prior and a readout solved in closed form. `nara` is that paper's
    network, trained by gradient descent."""
    uncertainty: Annotated[Literal["posterior", "learning_loss"], AnyCase] = "posterior"
    """The readout's Bayesian posterior, or a head that learns to rank the atoms' force errors."""
    blocks: int | None = Field(None, ge=1, le=5)
    """Interaction blocks: 2 for `compact`, 3 for `nara`."""
    channels: int | None = Field(None, ge=1, le=128)
    """Channels of each kind in a message: 2 for `compact`, 32 for `nara`."""
    cutoff: float | None = Field(None, ge=2, le=12)
    """Range of one block in Å. For `nara` the default is 5. For `compact` it is set for each pair
    of elements: 2.8 bond lengths, or 2.1 on a substrate or beyond 100 atoms."""
    bands: bool = True
    """Whether the prior of `compact` has an extended Hückel term, for a free cluster's shells and
    directed bonds."""
    train_body_from: int = Field(200, ge=10)
    """The number of labels from which all of the `compact` network is trained. With fewer, only its
    prior and last layer are fitted."""
    body_steps: int | None = Field(None, ge=1, le=10_000_000)
    """Most gradient steps in each training: 300 for `compact`, 3000 for `nara`."""
    early_stopping: int = Field(10, ge=1)
    """Gradient descent ends after this many validations in a row without a gain."""
    focus: bool = True
    """Whether low, nearly relaxed labels count for more in the GNN's fit. `luciola fit` turns this
    off."""
    regressor: Annotated[Literal["boosted", "neural"], AnyCase] = "boosted"
    """Of `topology` and `coulomb`: LightGBM's trees, or a network of three layers of 800."""
    epochs: int = Field(200, ge=1, le=100_000)
    """Of the `neural` regressor."""
    atom_energies: dict[str, float] = {}
    """Isolated atoms' energies by element. A `topology` campaign computes those not given."""
    topology: Topology = Topology()
    boosting: Boosting = Boosting()
    tuning: Tuning = Tuning()
    file: Path | None = None
    """A trained model to start from, such as another campaign's `results/model.h5`. It is
    the prior of this one's, and its network and uncertainty take the place of those set here."""
    learn: bool = True
    """`false` searches the model in `file` as it is. The target only labels what is found."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """`auto` takes CUDA where a job finds it."""

    @model_validator(mode="after")
    def _fixed_model_is_given(self) -> Self:
        if not self.learn and not self.file:
            raise ValueError("`learn: false` needs a trained model in surrogate.file")
        if self.file and self.learn and self.model != "gnn":
            raise ValueError(
                f"a `{self.model}` model cannot be trained further; set `learn: false`"
            )
        for symbol in self.atom_energies.keys() - chemical_symbols[1:]:
            raise ValueError(f"atom_energies names {symbol!r}, which is not an element")
        return self

    @property
    def atom_energies_by_number(self) -> dict[int, float]:
        return {atomic_numbers[symbol]: energy for symbol, energy in self.atom_energies.items()}

    def sizes(self, network: str) -> dict[str, Any]:
        defaults = zip(("blocks", "channels", "body_steps"), _NETWORKS[network], strict=True)
        return {name: getattr(self, name) or default for name, default in defaults}


class Search(Section):
    algorithm: Annotated[Literal["firefly", "pso", "basin_hopping"], AnyCase] = "firefly"
    """How the surrogate is searched."""
    extra_moves: bool = True
    """For `firefly`. `false` is NARA's search exactly: uniform starts, its one move, and no
    acceptance test."""
    agents: int = Field(48, ge=1, le=5000)
    """Structures in the population, or parallel walkers of basin hopping."""
    generations: int | None = Field(None, ge=1, le=1000)
    """Generations in each round, unless `selection.freeze` decides that. The default firefly
    takes one for every four atoms placed, from 2 to 8; the other searches take 5."""
    attraction: float = Field(0.9, ge=0, le=1)
    """Share of the way that a firefly moves to a partner at zero distance (β₀)."""
    absorption: float = Field(0.05, ge=0)
    """Decay of attraction with squared distance, in Å⁻² (γ)."""
    random_step: float = Field(0.5, ge=0, le=5)
    """Largest random displacement of a coordinate in a firefly move (α) or a hop, in Å."""
    temperature: float = Field(300, gt=0)
    """Of basin hopping's Metropolis test, in K."""
    inertia: float = Field(0.9, ge=0, le=1.5)
    """Share of its velocity that a particle keeps (w). It halves after two thirds of the
    generations."""
    acceleration: float = Field(2.0, ge=0, le=4)
    """Pull of the swarm's best structure, and of the particle's own (c₁ and c₂)."""
    top_speed: float = Field(1.5, gt=0)
    """Largest step of a particle's coordinate, in Å."""
    best_of_generation: int | None = Field(None, ge=1)
    """Only this many of each generation's best structures can be labelled. The default firefly
    search ignores it."""
    min_distance: float = Field(0.8, ge=0.65, le=1)
    """After every generation and move, springs push pairs out to this many bond lengths."""

    @property
    def keeps_agents(self) -> bool:
        """Whether each agent goes its own way, rather than giving way to a brighter structure."""
        return self.algorithm != "firefly" or not self.extra_moves

    def generations_for(self, atoms: int) -> int:
        return self.generations or (5 if self.keeps_agents else min(max(atoms // 4, 2), 8))


class Selection(Section):
    batch: int = Field(4, ge=1, le=256)
    """Structures labelled in each round. A sweep shares them out, at least one to a formula."""
    initial: int | None = Field(None, ge=1, le=1000)
    """Random structures in the first round. The default is `batch` kept within 2 and 4, or a
    quarter of it if that is more: further random labels teach little."""
    representatives: int = Field(0, ge=0, le=100)
    """NARA's start. The second round sorts random structures, loosely relaxed on the first model,
    into this many k-means groups, and relaxes one of each on the target."""
    freeze: bool = False
    """Ends rounds as NARA does: an agent with the lowest confidence bound so far is frozen, and the
    round ends when `batch` are. Needs `basin_hopping`, or `search.extra_moves: false`."""
    longest_wait: int = Field(10, ge=1, le=1000)
    """With `freeze`, a round also ends once an agent has been frozen for this many generations."""
    relax_steps: int = Field(1, ge=1, le=200)
    """Calls for each selected structure: 1 is a single point, more a short relaxation whose
    steps all become labels. Single points need the fewest calls."""
    exploration: float = Field(1.5, ge=0)
    """κ in E − κσ, by which candidates are ranked. More favours what the model is unsure of."""


class Verification(Section):
    isomers: int = Field(3, ge=0, le=100)
    """How many of the best distinct isomers are relaxed on the target."""
    fmax: float = Field(0.02, gt=0)
    """Largest force on an atom of a converged minimum, in eV/Å, beyond the target's own noise."""
    tolerance: float = Field(0.005, gt=0)
    """Most energy, in eV, that further relaxation of a converged minimum is expected to gain."""
    probes: int = Field(10, ge=0, le=1500)
    """Most extra calls that test whether a relaxed isomer is a saddle point. 0 skips the test."""


class Budget(Section):
    target_calls: int = Field(100, ge=1, le=1_000_000)
    """The most calls of the campaign, including verification, failures and retries. A sweep's
    formulas share equally what its references leave; the default is 100 for each."""
    stop_below: float | None = None
    """Stop searching, and verify, once a label is this low (eV)."""
    patience: int | None = Field(None, ge=1)
    """Stop searching after this many calls without a gain of 0.01 eV. The default is the
    largest of 40, three times the atoms placed and four batches; with `selection.freeze`, none.
    In a sweep it counts for each formula, and the default is divided by their number, up to 4."""
    patience_generations: int = Field(75, ge=1, le=10_000)
    """With `selection.freeze`, stop searching after this many generations without such a gain."""
    search_rounds: int | None = Field(None, ge=0)
    """Stop searching after this many rounds of structures from the surrogate."""
    failures_in_a_row: int = Field(8, ge=1)
    """Ends the run with an error once this many calls in a row have failed, and so has every call
    of the latest round."""


class Landscape(Section):
    structures: int = Field(3000, ge=0, le=100_000)
    """Most structures on the landscape map; 0 draws no map."""


Contender = Literal["firefly", "basin_hopping", "parallel_basin_hopping", "firefly_extra_moves"]


class Study(Section):
    algorithms: list[Annotated[Contender, AnyCase]] = Field(
        ["firefly", "basin_hopping", "parallel_basin_hopping"], min_length=1
    )
    """What `luciola study` compares: NARA's `firefly`, a single walker of `basin_hopping`,
    `parallel_basin_hopping`, and the default search, `firefly_extra_moves`."""
    replicates: int = Field(24, ge=1, le=1000)
    """Independent runs of each algorithm."""
    agents: int = Field(30, ge=2, le=2000)
    """Relaxations in a generation."""
    generations: int = Field(30, ge=1, le=10_000)
    """Generations after the shared start."""
    tolerance: float = Field(0.05, gt=0)
    """A run succeeds within this many eV of the minimum."""

    @property
    def relaxations(self) -> int:
        return self.agents * (self.generations + 1)


class Settings(Section):
    name: str = Field("", coerce_numbers_to_str=True)
    """A title for the results."""
    system: System
    target: Target
    surrogate: Surrogate = Surrogate()
    search: Search = Search()
    selection: Selection = Selection()
    verification: Verification = Verification()
    budget: Budget = Budget()
    data: list[Data] = []
    """Labelled structures to begin with, as a list of files, folders or globs."""
    seeds: list[Path] = []
    """Files, folders or globs of structures that you know. They need no labels."""
    references: dict[str, float] = {}
    """Energies that a sweep then need not compute, by names such as `Cu atom`, `O2`, `Cu bulk`
    (per atom) and `slab`."""
    rerank: Rerank = Rerank()
    sampling: Sampling = Sampling()
    validation: Validation = Validation()
    landscape: Landscape = Landscape()
    study: Study = Study()
    seed: int = Field(0, ge=0)
    """Every random number follows from this."""

    @field_validator("data", "seeds", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | dict) else value

    @property
    def secrets(self) -> list[str]:
        return [*secrets_in([self.target.options, *(each.options for each in self.rerank.targets)])]

    @property
    def patience(self) -> float:
        usual = max(40, 3 * len(self.system.numbers), 4 * self.selection.batch)
        return self.budget.patience or (math.inf if self.selection.freeze else usual)

    @property
    def limits(self) -> dict[str, Any]:
        """Those that a decision to stop depends on."""
        asked = self.model_dump(include={"budget", "verification"})
        if self.rerank.targets:
            asked["rerank"] = self.rerank.model_dump()
        if self.system.is_sweep:
            asked |= {"formulas": [*self.system.formulas], "references": self.references}
        return asked

    @property
    def references_to_compute(self) -> list[Reference]:
        atoms = {Reference("atom", z) for z in self.surrogate.atom_energies_by_number}
        needed = needed_references(self.system)
        return [r for r in needed if r.name not in self.references and r not in atoms]

    @model_validator(mode="after")
    def _suits_a_sweep(self) -> Self:
        names = [reference.name for reference in needed_references(self.system)]
        for name in self.references.keys() - names:
            advice = f"this sweep's are {', '.join(names)}" if names else "only a sweep has any"
            raise ValueError(f"references: {name!r} is not needed; {advice}")
        single = {
            "budget.stop_below": self.budget.stop_below is not None,
            "sampling": self.sampling.generations,
            "validation": self.validation.models,
            f"surrogate.model `{self.surrogate.model}`": self.surrogate.model != "gnn",
        }
        for key in filter(single.get, single):
            if self.system.is_sweep:
                raise ValueError(f"{key} is for one formula, and system.formula is a sweep")
        return self

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        system, surrogate = self.system, self.surrogate
        if self.selection.freeze and (
            not self.search.keeps_agents or self.search.algorithm == "pso"
        ):
            raise ValueError("selection.freeze needs search.extra_moves: false, or basin_hopping")
        if system.substrate and surrogate.model != "gnn":
            raise ValueError(f"surrogate.model `{surrogate.model}` is for free clusters; use gnn")
        if (self.target.calculator == "none") != bool(self.validation.models):
            raise ValueError("validation.models and target.calculator `none` go together")
        if self.validation.models and not self.data:
            raise ValueError("validation.models needs `data`")
        others = set(self.sampling.formulas) - {system.formula}
        for formula in others:
            if not set(numbers_of(formula)) <= set(system.numbers):
                raise ValueError(
                    f"sampling.formulas: {formula} has an element that the system lacks"
                )
        if others and (system.spin is not None or surrogate.model == "coulomb"):
            raise ValueError("sampling.formulas cannot go with system.spin, or the coulomb model")
        if self.selection.representatives and self.sampling.generations:
            raise ValueError("selection.representatives and sampling are two starts; choose one")
        if self.selection.representatives and not self.surrogate.learn:
            raise ValueError("selection.representatives are for training, but learning is off")
        return self
