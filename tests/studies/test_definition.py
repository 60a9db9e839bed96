import pytest

import banditmeta as bm
from banditmeta._support.bundled import bundled


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_text(text, encoding)
        return bm.Study.load(tmp_path / "study.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_resolves_to_parts_and_a_grid(load, tmp_path, encoding):
    (tmp_path / "small.toml").write_text("dim = 8\nrounds = 7")
    study = load(
        """
        methods = ["random", {name = "hedged", policy = {alpha = 2}},
                   {name = "é", learner = "trace-norm", policy = "Greedy"},
                   {learner = {kind = "EigenWeighting", source = {kind = "Moments", estimator = "split"}}}]
        [environment]
        file = "small.toml"
        rounds = 3
        [sweep]
        past_tasks = [10, 20]
        learner.penalty = [0.1]
        "EigenWeighting.learner.source.rank" = [4]
        """,
        encoding,
    )
    first, second = study.points()
    assert second.environment == bm.Gaussian(dim=8, rounds=3, past_tasks=20)
    assert first.methods[1:] == (
        bm.Method("hedged", bm.EmpiricalBayes(), bm.Hedged(alpha=2)),
        bm.Method("é", bm.TraceNorm(penalty=0.1), bm.Greedy()),
        bm.Method("EigenWeighting", bm.EigenWeighting(None, source=bm.Moments("split", rank=4)), bm.LinUCB()),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repeat = 3", "did you mean 'repeats'"),
        ("repeats = '3'", "repeats must be a whole number"),
        ("repeats = 0", "repeats must be"),
        ("repeats = 10_000_000", "limit"),
        ("protocol = 'lifelog'", "did you mean 'lifelong'"),
        ("methods = ['tracenorm']", "did you mean 'trace-norm'"),
        ("methods = []", "methods is empty"),
        ("methods = ['random', 'random']", "two methods"),
        ("methods = [{name = 'a', lerner = 'Pooled'}]", "did you mean 'learner'"),
        ("methods = [{learner = {kind = 'TraceNorm', penality = 1}}]", "did you mean 'penalty'"),
        ("methods = [{policy = 'EpsilonGreedy'}]", "needs the setting 'epsilon'"),
        ("methods = [{policy = 'mine.py:Mine'}]", "no such file"),
        ("[environment]\npast_task = 3", "did you mean 'past_tasks'"),
        ("[environment]\nkind = 'gausian'", "did you mean 'gaussian'"),
        ("[sweep]\npast_task = [3]", "did you mean 'past_tasks'"),
        ("[sweep]\nlearner.penality = [3]", "did you mean 'learner.penalty'"),
        ("[sweep]\nrank = [3, 99]", "rank 99 is above"),
        ("[sweep]\nrank = 3", "list of values"),
        ("[sweep]\nrank = [3, 3]", "twice"),
        ("methods = [3]", "give a name"),
        ("methods = [{policy = 3}]", "must be a name or a table"),
        ("environment = 3", "must be a name or a table"),
        ("methods = [{name = 'hedged', growth = 0.5}]", "growth must be"),
        ("", "no settings"),
        ("seed = ", "line 1|end of document"),
    ],
)
@pytest.mark.usefixtures("capped_memory")
def test_a_faulty_file_is_refused_before_anything_runs(load, text, message):
    with pytest.raises(ValueError, match=rf"study\.toml: .*({message})"):
        load(text)


def test_every_study_in_the_repository_loads(root):
    files = [*root.glob("experiments/*.toml"), *root.glob("examples/*.toml")]
    assert all(bm.Study.load(file).points() for file in files)


def test_one_setting_cannot_be_swept_under_two_names(tiny):
    with pytest.raises(ValueError, match="the same setting"):
        bm.Study(tiny, sweep={"rank": [1], "environment.rank": [2]})


def test_none_can_be_swept_and_drawn(tiny, tmp_path):
    study = bm.Study(tiny, ["trace-norm"], repeats=1, sweep={"learner.rank": [None, 1]})
    assert bm.run(study, out=tmp_path).summary()["learner.rank"].tolist() == ["None", 1]


def test_sizes_that_a_protocol_ignores_are_pointed_out(tiny):
    assert "no past logs" in bm.compare(tiny, ["random"], protocol="lifelong", repeats=1).notes[0]


def test_a_papers_setting_brings_its_protocol_unless_one_is_named(cli):
    papers = [name for name in bundled("environments") if name.startswith("paper-")]
    assert {bm.Study(name, ["random"]).protocol for name in papers} == {"concurrent", "lifelong", "interleaved"}
    assert bm.Study("paper-club", protocol="concurrent").protocol == "concurrent"
    assert cli("compare", "--env", "paper-meta-ts", "--methods", "random", "--rounds", 2, "--out", "found")[0] == 0
    assert bm.load_results("found").settings[0].protocol == "lifelong"
