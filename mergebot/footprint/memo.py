"""A bounded cache that is cheap enough to ask once for every folder of a tree."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Two generations: when the young one is full, whatever was not asked for during its life is dropped."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._weight = capacity, 0
        self._young: dict[K, tuple[V, int]] = {}
        self._old: dict[K, tuple[V, int]] = {}

    def get(self, key: K) -> V | None:
        if kept := self._young.get(key):
            return kept[0]
        if kept := self._old.pop(key, None):
            return self.keep(key, *kept)
        return None

    def keep(self, key: K, value: V, weight: int = 1) -> V:
        if self._weight >= self._capacity:
            self._old, self._young, self._weight = self._young, {}, 0
        self._young[key] = value, weight
        self._weight += weight
        return value
