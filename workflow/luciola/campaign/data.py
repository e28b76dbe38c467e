"""A campaign's `data`, sorted into the target's own level of theory and foreign ones."""

from dataclasses import dataclass, replace

from ase.symbols import Symbols

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.settings.system import MAX_SLAB_ATOMS
from luciola.store.readers.dataset import holds_more, read_dataset
from luciola.store.readers.labels import Keys
from luciola.store.scales import on_another_scale
from luciola.store.theory import difference, first_conflict
from luciola.structures.frame import ATOM, FOREIGN, OWN, REFERENCES, Frame
from luciola.surrogates.models import for_training, require_label_count


@dataclass(frozen=True)
class UsersData:
    frames: list[Frame]
    account: str


def read_data(settings: Settings, theory: str, elements: set[int]) -> UsersData:
    frames, places, lines, seen = list[Frame](), list[str](), list[str](), set[object]()
    paths = [source.path for source in settings.data]
    try:
        require_label_count(lambda most: holds_more(paths, most, elements), settings.surrogate)
    except LuciolaError as error:
        raise LuciolaError(f"data: {error}") from None
    for source in settings.data:
        try:
            keys = Keys(
                source.energy_key, source.forces_key, source.energy_unit, source.forces_unit
            )
            data = read_dataset([source.path], keys, MAX_SLAB_ATOMS)
        except LuciolaError as error:
            raise LuciolaError(f"data: {error}") from None
        reasons = {name: difference(theory, name) for name in {f.theory for f in data.frames}}
        strangers, first = set[int](), len(frames)
        for index, frame in enumerate(data.frames):
            if extra := set(frame.numbers.tolist()) - elements:
                strangers |= extra
            elif frame.purpose in REFERENCES and frame.purpose != ATOM:
                continue
            elif (origin := (data.origins[index][0].resolve(), data.origins[index][1])) not in seen:
                seen.add(origin)
                charged = frame.charge not in (0, settings.system.charge)
                own = (source.same_theory and not charged) or not reasons[frame.theory]
                purpose = ATOM if own and frame.purpose == ATOM else OWN if own else FOREIGN
                frames.append(replace(for_training(frame), purpose=purpose))
                places.append(data.place(index))
        used, foreign = len(frames) - first, [f for f in frames[first:] if f.purpose == FOREIGN]
        line = f"{source.path}: {data.summary()}"
        if used < len(data.frames):
            why = f"they hold {Symbols(sorted(strangers))}, or " * bool(strangers)
            why += "they are references, or another entry has them"
            line += f"; {len(data.frames) - used} are not used, since {why}"
        if foreign and not settings.validation.models:
            line += (
                f"; {len(foreign)} are foreign ({reasons[foreign[0].theory]}), and are only the "
                "model's prior. `same_theory: true` would declare them the target's"
            )
        lines.append(line + data.left_out())
    if settings.data and not frames:
        raise LuciolaError("data: no frame suits this system\n" + "\n".join(lines))
    foreign_at = [index for index, frame in enumerate(frames) if frame.purpose == FOREIGN]
    if conflict := first_conflict([frames[index] for index in foreign_at]):
        a, b = (places[foreign_at[index]] for index in conflict[:2])
        raise LuciolaError(f"data: {a} and {b} may be of different levels of theory: {conflict[2]}")
    own_at = [index for index, frame in enumerate(frames) if frame.purpose != FOREIGN]
    for members in () if settings.validation.models else (foreign_at, own_at):  # it has `outliers`
        # Labels with the target's own record are on its scale, however odd they are.
        if any(difference(theory, name) for name in {frames[index].theory for index in members}):
            named = [places[index] for index in members]
            if reason := on_another_scale([frames[index] for index in members], named.__getitem__):
                raise LuciolaError(f"data: {reason}")
    return UsersData(frames, "\n".join(lines))
