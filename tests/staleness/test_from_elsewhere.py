"""Records from another machine are used only where the same code and state made them."""

import pytest

from staleness.runner import SPOT_CHECK, Project
from staleness.samples import FRONTS_BUILD_LONG, HELPER, PACKED


@pytest.fixture
def elsewhere(interpreters, daemon, scratch, project):
    """The same project on another machine."""
    return Project(interpreters, daemon, scratch / "elsewhere", project.name)


def send(source, target, status=0):
    pack = source.scratch / "values.pack"
    source.cli("export", source.name, pack)
    target.cli("import", target.name, pack, status=status)


@pytest.mark.parametrize("front", FRONTS_BUILD_LONG)
@pytest.mark.parametrize("kind", ["code", "file"])
def test_a_pack_of_the_same_project_is_used(project, elsewhere, kind, front):
    made = elsewhere.write(PACKED[kind]).run(front)
    send(elsewhere, project.write(PACKED[kind]))
    here = project.run(front)
    assert here.values == made.values
    assert here.calls <= SPOT_CHECK
    assert len(project.variants()) == 1


@pytest.mark.parametrize("has_its_own", [False, True])
@pytest.mark.parametrize("kind", PACKED)
def test_a_pack_of_other_code_or_state_is_not_used(project, elsewhere, kind, has_its_own):
    elsewhere.write(PACKED[kind], changed=True).run()
    project.write(PACKED[kind])
    if has_its_own:
        project.run()
    send(elsewhere, project, status=None)
    assert project.run().values == project.truth()


def test_a_pack_serves_no_record_of_another_lexicon(project, elsewhere):
    case = """
        import json
        def compute(text):
            with open("lexicon.json") as file:
                return [json.load(file).get(text, text)]
        --- lexicon.json
        {"Printing is an art.": "<<rare => mended>>"}
    """
    elsewhere.write(case).run()
    send(elsewhere, project.write(case, changed=True))
    assert project.run().values == project.truth()


def test_a_shard_of_other_code_does_not_join_a_build(project, elsewhere):
    project.write(HELPER).build()
    (own,) = project.variants()
    pack = elsewhere.scratch / "shard.pack"
    words = "metadata.csv", "--python", "features:compute", "--shard", "0/2", "-o", pack
    elsewhere.write(HELPER, changed=True).cli("build", project.name, *words)
    project.cli("import", project.name, pack, status=None)
    assert project.records(f"@{own}") == project.build().values == project.truth()
