"""Where each of a plan's steps is drawn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise

from controltower.protocol.results import Step

WIDTH, HEIGHT, _GAP = 190, 44, 44
_ACROSS, _DOWN = WIDTH + _GAP, HEIGHT + 12
Point = tuple[int, int]


@dataclass(frozen=True)
class Node:
    step: Step
    x: int
    y: int


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    edges: list[str]  # SVG paths
    width: int
    height: int
    node_size: tuple[int, int] = (WIDTH, HEIGHT)


def lay_out(steps: Sequence[Step]) -> Graph:
    """A step stands one column after the last that it needs. A stored plan has no cycle."""
    needs = {step.id: step.depends_on for step in steps}
    depth: dict[str, int] = {}
    for id in TopologicalSorter(needs).static_order():
        depth[id] = max((depth[needed] + 1 for needed in needs[id]), default=0)
    columns = max(depth.values(), default=-1) + 1
    reach = dict.fromkeys(needs, 0)  # the furthest column that a step's arrows go to
    for id, before in needs.items():
        reach |= {each: max(reach[each], depth[id]) for each in before}
    # An arrow that skips a column gets a row there, or it would pass behind a step and seem to end at it.
    rows: Counter[int] = Counter()
    lanes: dict[str, list[Point]] = {id: [] for id in needs}
    for id in needs:
        for column in range(depth[id], reach[id] or columns):
            lanes[id].append((_GAP + column * _ACROSS, rows[column] * _DOWN + HEIGHT // 2))
            rows[column] += 1
    width, height = columns * _ACROSS + _GAP, max(rows.values(), default=0) * _DOWN - (_DOWN - HEIGHT)
    # All fan out from one point and meet in another, so that steps with no order are seen to run at once.
    edges = [
        _arrow(lanes[each][: depth[id] - depth[each]], lanes[id][0]) for id in needs for each in needs[id]
    ]
    edges += [_arrow([(-WIDTH, height // 2)], lanes[id][0]) for id in needs if not needs[id]]
    edges += [_arrow(lanes[id], (width, height // 2)) for id in needs if not reach[id]]
    nodes = [Node(step, lanes[step.id][0][0], lanes[step.id][0][1] - HEIGHT // 2) for step in steps]
    return Graph(nodes, edges, width, height)


def _arrow(lane: list[Point], end: Point) -> str:
    """Each point of `lane` is the left end of a box's place. It leaves the first and crosses the rest."""
    path = f"M{lane[0][0] + WIDTH} {lane[0][1]}"
    for (x1, y1), (x2, y2) in pairwise([*lane, end]):
        path += f"H{x1 + WIDTH}C{x1 + WIDTH + 24} {y1} {x2 - 28} {y2} {x2 - 2} {y2}"
    return f"{path}m-5-4 5 4-5 4"
