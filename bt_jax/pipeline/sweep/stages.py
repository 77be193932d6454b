"""Trials' networks and features. They stay in the sweep's folder, and only the best outlive it.

So nodes need share no cache, and a sweep deletes nothing that another run might be reading.
"""

import functools
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from bt_jax.core.store import Store
from bt_jax.pipeline.sweep.folder import SweepFolder

# What each recipe makes anew. Other stages, such as a frozen backbone's, may serve a later recipe.
_OWN_STAGES = ("networks", "features", "tuned_readings")


@dataclass(frozen=True)
class TrialStore(Store):
    """Reads what `cache` has, builds the rest under `root`, and notes that `user` needs it."""

    cache: Store
    user: str

    def folder(self, stage: str, key: str, build: Callable[[Path], None]) -> Path:
        if self.cache.has(stage, key):
            return self.cache.folder(stage, key, build)
        with self.lock(stage, key):
            (users := self.root / "users" / stage / key).mkdir(parents=True, exist_ok=True)
            (users / self.user).touch()
        return super().folder(stage, key, build)


@dataclass(frozen=True)
class Stages:
    folder: SweepFolder

    @property
    def _store(self) -> Store:
        return Store(self.folder.scratch / "stages")

    def store_for(self, user: str, cache: Store) -> TrialStore:
        return TrialStore(self._store.root, cache, user)

    def prune(self, needed: Collection[str]) -> None:
        """Deletes networks and features that none of the trials in `needed` has asked for."""
        for stage, key in self._built():
            if stage in _OWN_STAGES and not self._is_used(stage, key, needed):
                with self._store.lock(stage, key):
                    if not self._is_used(stage, key, needed):  # One may have asked just now.
                        shutil.rmtree(self._store.root / stage / key)

    def hand_over(self, needed: Collection[str], cache: Store) -> None:
        """Copies those trials' stages to the cache, where a run of their config finds them."""
        for stage, key in self._built():
            if self._is_used(stage, key, needed):
                source = self._store.root / stage / key
                copy = functools.partial(shutil.copytree, source, dirs_exist_ok=True)
                cache.folder(stage, key, copy)

    def _built(self) -> list[tuple[str, str]]:
        asked = ((users.parent.name, users.name) for users in self._store.root.glob("users/*/*"))
        return [stage for stage in asked if self._store.has(*stage)]

    def _is_used(self, stage: str, key: str, needed: Collection[str]) -> bool:
        users = (self._store.root / "users" / stage / key).iterdir()
        return any(user.name in needed for user in users)
