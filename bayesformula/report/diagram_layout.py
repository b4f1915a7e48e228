"""Where a path diagram's nodes, arrows and labels go, in points.

The layout is Graphviz's ``dot``, which comes inside pygraphviz's wheels. It is given only sizes,
so no user's text reaches it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pygraphviz

from bayesformula.arrays import Floats

POINTS_PER_INCH = 72

type Size = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Node:
    size: Size
    is_round: bool


@dataclass(frozen=True, slots=True)
class Edge:
    """``source`` and ``target`` are places among the nodes. The target is drawn further right."""

    source: int
    target: int
    label: Size
    is_ranked: bool
    weight: int = 1


@dataclass(frozen=True, slots=True)
class Route:
    """The control points of a cubic spline from source to target, and the label's centre."""

    points: Floats
    label: Floats


@dataclass(frozen=True, slots=True)
class Layout:
    size: Size
    centres: list[Floats]
    routes: list[Route]


def lay_out(nodes: Sequence[Node], edges: Sequence[Edge]) -> Layout:
    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.16, ranksep=0.45)
    for place, node in enumerate(nodes):
        width, height = (side / POINTS_PER_INCH for side in node.size)
        shape = "ellipse" if node.is_round else "box"
        graph.add_node(place, label="", shape=shape, width=width, height=height, fixedsize=True)
    for key, edge in enumerate(edges):
        width, height = (max(1, round(side)) for side in edge.label)
        cell = f'<TD FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"></TD>'
        graph.add_edge(
            edge.source,
            edge.target,
            key=str(key),
            label=f'<<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="0"><TR>{cell}</TR></TABLE>>',
            dir="none",
            constraint=edge.is_ranked,
            weight=edge.weight,
        )
    graph.layout("dot")
    routes = []
    for key, edge in enumerate(edges):
        placed = graph.get_edge(edge.source, edge.target, key=str(key)).attr
        points = np.array([_point(text) for text in placed["pos"].split()])
        routes.append(Route(points, _point(placed["lp"])))
    centres = [_point(graph.get_node(place).attr["pos"]) for place in range(len(nodes))]
    *_, width, height = _point(graph.graph_attr["bb"])
    return Layout((width, height), centres, routes)


def _point(text: str) -> Floats:
    return np.array(text.split(","), dtype=float)
