from support.programs import ROOT, run


def test_a_manifest_builds_to_the_producers_ids(daemon, cache):
    manifest = ROOT / "examples/sentences.csv"
    daemon.cli("build", "d", manifest, "--espeak", "en-us")
    rows = dict(line.split("|") for line in manifest.read_text().splitlines())
    lines = run("phonocache-espeak", "--voice", "en-us", input="\n".join(rows.values())).stdout.splitlines()
    built = cache.dataset("d").get_many(rows, sources=rows.values())
    assert [" ".join(map(str, ids)) for ids in built] == lines
    assert {ids.dtype.name for ids in built} == {"int32"}
