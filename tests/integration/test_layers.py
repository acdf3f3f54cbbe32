"""The C sources use each other in one direction, by their includes and calls, as the architecture page says."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = sorted(
    path.relative_to(ROOT) for top in ("proto", "daemon", "client") for path in (ROOT / top).rglob("*.[ch]")
)
DIAGRAM = (ROOT / "docs/internals/architecture.md").read_text().split("```")[1]
# From the top down. Parts on one level do not use each other.
LAYERS = {
    name: [" ".join(level.split()) for level in levels.split("→")]
    for name, levels in re.findall(r"^(\S+):(.*(?:\n +→.*)*)", DIAGRAM, re.MULTILINE)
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


@pytest.mark.parametrize("folder", ["daemon", "client", "client/lib", "client/remote", "proto"])
def test_each_folder_uses_only_those_below_it(uses: Graph, folder: str) -> None:
    depth = {part: number for number, level in enumerate(LAYERS[folder]) for part in level.split(" | ")}
    inside = (unit for unit in uses if unit.parent.is_relative_to(folder) and unit.parent != Path(folder))
    part_of = {unit: unit.relative_to(folder).parts[0] for unit in inside}
    assert set(part_of.values()) == depth.keys()
    upward = [
        f"{unit} uses {other}"
        for unit, part in part_of.items()
        for other in uses[unit] & part_of.keys()
        if part_of[other] != part and depth[part_of[other]] <= depth[part]
    ]
    assert not upward


def test_the_daemon_and_the_client_share_only_proto(uses: Graph) -> None:
    pairs = {(unit.parts[0], other.parts[0]) for unit, used in uses.items() for other in used}
    assert {pair for pair in pairs if pair[0] != pair[1]} == {("daemon", "proto"), ("client", "proto")}


def test_the_page_has_the_layers_that_import_linter_holds() -> None:
    contracts = re.findall(
        r'containers = \["([\w.]+)"\]\nlayers = \[(.*?)\]', (ROOT / "pyproject.toml").read_text(), re.DOTALL
    )
    held = {name: re.findall(r'"(.*)"', layers) for name, layers in contracts}
    assert held == {name: levels for name, levels in LAYERS.items() if name.startswith("phonocache")}
