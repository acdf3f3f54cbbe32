"""The C sources depend on each other in one direction, by their includes and by their calls."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = sorted(
    path.relative_to(ROOT) for top in ("proto", "daemon", "client") for path in (ROOT / top).rglob("*.[ch]")
)
# Each folder uses only those before it.
LAYERS = {
    "client/remote": "support format store variant read write",
    "client/lib": "value transport handle naming overlay read write inputs builds dataset follow shared batch",
}

Graph = dict[Path, set[Path]]


def unit_of(path: Path) -> Path:
    """x.c, x.h and x_private.h are one."""
    return path.with_name(path.stem.removesuffix("_private"))


def nearest(source: Path, candidates: list[Path]) -> Path:
    """Where several files provide a name, a source means the one in its own part of the tree."""
    return max(candidates, key=lambda other: len(set(source.parents) & set(other.parents)))


@pytest.fixture(scope="module")
def uses() -> Graph:
    """What each unit includes or calls. Calls count because many go through client/include."""
    texts = {path: re.sub(r"/\*.*?\*/", "", (ROOT / path).read_text(), flags=re.DOTALL) for path in SOURCES}
    providers: dict[str, list[Path]] = {}
    for path, text in texts.items():
        functions = re.findall(r"^(?!static)\w[^\n;(){}=]*?(\w+)\([^;{}]*\) \{$", text, re.MULTILINE)
        for name in [path.name, *functions]:
            providers.setdefault(name, []).append(path)
    graph: Graph = {}
    for path, text in texts.items():
        names = set(re.findall(r'^#include "(.*)"', text, re.MULTILINE))
        if path.suffix == ".c":
            statics = re.findall(r"^static [^\n;(){}=]*?(\w+)\(", text, re.MULTILINE)
            names |= set(re.findall(r"(?<![.>\w])(\w+)\(", text)) - set(statics)
        unit = unit_of(path)
        used = {unit_of(nearest(path, providers[name])) for name in names & providers.keys()}
        graph.setdefault(unit, set()).update(used - {unit})
    return graph


def test_no_files_use_each_other_in_a_circle(uses: Graph) -> None:
    assert uses
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" uses ".join(str(unit) for unit in reversed(error.args[1])))


@pytest.mark.parametrize("folder", LAYERS)
def test_no_folder_uses_one_above_it(uses: Graph, folder: str) -> None:
    order = LAYERS[folder].split()
    layer_of = {unit: unit.relative_to(folder).parts[0] for unit in uses if unit.is_relative_to(folder)}
    assert set(layer_of.values()) == set(order)
    upward = [
        f"{unit} uses {other}"
        for unit, layer in layer_of.items()
        for other in uses[unit] & layer_of.keys()
        if order.index(layer_of[other]) > order.index(layer)
    ]
    assert not upward
