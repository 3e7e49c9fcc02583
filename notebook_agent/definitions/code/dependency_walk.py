"""The one walk over what a function depends on. Digests, `export` and coverage each say what a step of it finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def walk(roots: Iterable[Node], visit: Callable[[Node], Iterable[Node]]) -> None:
    """Visit the roots and all that they need, depth first, and equal nodes only once.

    `visit` yields what a node needs, and goes on only after that has been walked. Stored digests and the order of an
    exported module both depend on this order.
    """
    seen: set[Node] = set()
    path: list[Iterator[Node]] = [iter(roots)]
    while path:
        node = next(path[-1], None)
        if node is None:
            path.pop()
        elif node not in seen:
            seen.add(node)
            path.append(iter(visit(node)))
