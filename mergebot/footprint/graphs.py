"""What the nodes of a graph can reach, and hashes that cover it, at a cost linear in the size of the graph."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import networkx as nx

K = TypeVar("K", bound=Hashable)
H = TypeVar("H")


def reachable(starts: Iterable[K], following: Callable[[K], Iterable[K]]) -> list[K]:
    """The starts and all that they lead to, each once."""
    reached: dict[K, None] = {}
    pending = list(starts)
    while pending:
        if (node := pending.pop()) not in reached:
            reached[node] = None
            pending += following(node)
    return list(reached)


class Cycles(Generic[K]):
    """The nodes of a cycle all reach one another, so they are hashed as one."""

    def __init__(self, edges: Mapping[K, Iterable[K]]) -> None:
        graph: nx.DiGraph[K] = nx.DiGraph()
        graph.add_nodes_from(edges)
        graph.add_edges_from((key, other) for key, others in edges.items() for other in others)
        cycles = nx.condensation(graph)
        self._group_of: dict[K, int] = cycles.graph["mapping"]
        self._groups = [
            (group, cycles.nodes[group]["members"], list(cycles.successors(group)))
            for group in reversed(list(nx.topological_sort(cycles)))
        ]

    def hashes(self, own: Callable[[K], H], combine: Callable[[list[H], list[H]], H]) -> dict[K, H]:
        """`combine` gets a cycle's own hashes, and those of the cycles that it leads to, each in any order."""
        hashes: dict[int, H] = {}
        for group, members, below in self._groups:
            hashes[group] = combine(list(map(own, members)), [hashes[other] for other in below])
        return {key: hashes[group] for key, group in self._group_of.items()}
