"""A repeat's world, drawn again."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from banditmeta._support.checks import Seed, as_generator
from banditmeta.environments import ENVIRONMENTS, Environment
from banditmeta.environments.lists import Lists
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.checksums import checksums
from banditmeta.studies.store import Manifest, StoredPoint


class RepeatedWorld:
    """It has all that the environment's own world has, such as `logs` and `true_prior`."""

    def __init__(self, environment: Environment, seeds: Seeds, lists: Lists) -> None:
        repeat = Repeat(environment, seeds, lists=lists)
        self.world = repeat.world
        self.rounds = repeat.rounds
        self._seeds = seeds

    def episode(self, rng: Seed = None) -> Any:
        """The repeat's new tasks, from their first round; or with an `rng`, other ones."""
        return self.world.episode(self._seeds.rng("episode") if rng is None else as_generator(rng))

    def rng_of(self, method: str) -> np.random.Generator:
        """The generator that this method's policy was given."""
        return self._seeds.rng("policy", method)

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name == "world" else getattr(self.world, name)


def stored_environment(manifest: Manifest, setting: StoredPoint) -> Environment:
    """From its settings alone, so that no code in a folder is run. Its data must be as it was."""
    kinds: dict[str, Any] = {getattr(kind, "__name__", ""): kind for kind in ENVIRONMENTS.values()}
    settings = dict(setting.environment)
    kind = kinds.get(settings.pop("class"))
    is_ours = kind and setting.code.startswith("bm.") and set(settings) <= {field.name for field in fields(kind)}
    if not is_ours or any(isinstance(settings.get(name), dict) for name in ("data", "items", "profiles")):
        raise ValueError(
            "stored results run no code and hold no data, so they cannot make this environment; "
            "run the study again into the same folder, which reuses its pieces, and ask those results"
        )
    for described in manifest.origin.get("data", {}).values():
        path = Path(described["path"])
        if checksums(str(path)) != described["checksums"]:
            raise ValueError(f"the data {path.name} has moved or changed since the run, so the world would be another")
        for name in ("data", "items", "profiles"):
            if isinstance(given := settings.get(name), str) and path.as_posix().endswith(Path(given).as_posix()):
                settings[name] = str(path)
    return kind(**settings)  # type: ignore[misc, no-any-return]
