"""Files as other programs leave them: several, headerless, packed, or with values that were changed on the way."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest

import banditmeta as bm

ROLES = {"task": "who", "item": "what", "reward": "stars"}


@pytest.fixture
def frame(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.DataFrame({"who": np.arange(48) // 6, "what": np.arange(48) % 6, "stars": rng.uniform(1, 5, 48).round(2)})


def assert_reads_as(frame, source, **options):
    logs = bm.read_logs(source, **ROLES, **options)
    assert list(map(int, logs.task)) == frame["who"].tolist()
    assert (logs.item.tolist(), logs.reward.tolist()) == (frame["what"].tolist(), frame["stars"].tolist())


def from_frame(frame, **options):
    return bm.TaskLogs.from_frame(frame, **ROLES, **options)


@pytest.mark.parametrize("source", ["days", "days/*.csv*", ["days/1.csv", Path("days/2.csv.gz")]], ids=str)
def test_several_files_are_one_table(source, frame):
    Path("days").mkdir()
    for litter in (".DS_Store", "_SUCCESS", "README.txt"):
        Path("days", litter).write_text("nothing")
    frame[:20].to_csv("days/1.csv", index=False)
    frame[20:].iloc[:, ::-1].rename(columns=str.upper).to_csv("days/2.csv.gz", index=False, sep=";")
    assert_reads_as(frame, source)


def test_a_fault_among_several_files_names_its_file(frame, cli):
    frame[:20].to_csv("a.csv", index=False)
    frame[20:].assign(stars=["good", *frame["stars"][21:]]).to_csv("b.csv", index=False)
    frame.assign(hour=1).to_csv("c.csv", index=False)
    for source, message in [
        ("[ab].csv", "row 2 of b.csv, column 'stars'"),
        ("[ac].csv", "differ in the column 'hour'"),
        (["a.csv", "a*"], "each only once"),
        ("*.tsv", "there is no table there"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.read_logs(source, **ROLES)
    frame[20:].to_csv("b.csv", index=False)
    out = cli("fit", "a.csv", "b.csv", "--task", "who", "--item", "what", "--reward", "stars")[1]
    assert out.startswith("8 tasks, 48 rows")


def test_parquet_parts_may_widen(frame):
    Path("parts").mkdir()
    frame.loc[:23, "stars"] = 2
    frame[:24].astype({"stars": "int8", "who": "int8"}).to_parquet("parts/0.parquet", index=False)
    frame[24:].assign(more=1).to_parquet("parts/1.parquet", index=False)
    assert_reads_as(frame, "parts", ignore=["more"])


@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
def test_a_file_without_a_header_needs_names(separator, frame):
    frame.to_csv("bare.txt", index=False, header=False, sep=separator)
    frame.to_csv("headed.txt", index=False, sep=separator)
    for file in ("bare.txt", "headed.txt"):
        assert_reads_as(frame, file, names=list(frame))
    with pytest.raises(ValueError, match="has 4 columns, and the first row"):
        bm.read_logs("bare.txt", **ROLES, names=[*frame, "more"])
    if separator != " ":
        with pytest.raises(ValueError, match="If the file has no header"):
            bm.read_logs("bare.txt", **ROLES)


def test_other_packings(frame):
    text = frame.to_csv(index=False).encode()
    with zipfile.ZipFile("mac.zip", "w") as archive:
        for name, content in {"x/": b"", "x/y.csv": text, "__MACOSX/x/._y.csv": b"\0", "x/.DS_Store": b"\0"}.items():
            archive.writestr(name, content)
    with pa.output_stream("a.csv.zst") as file:
        file.write(text)
    Path("b.csv.gzip").write_bytes(gzip.compress(text))
    frame.to_parquet("c.parquet.gzip", compression="gzip")
    frame.to_json("lines.json", orient="records", lines=True)
    frame.to_json("array.json", orient="records", indent=2)
    for file in ("mac.zip", "a.csv.zst", "b.csv.gzip", "c.parquet.gzip", "lines.json", "array.json"):
        assert_reads_as(frame, file)


def test_a_quoted_text_may_hold_lines_and_commas(frame):
    frame.assign(note=["one\ntwo, three, four, five\nsix, seven, eight, nine", *"x" * 47]).to_csv("a.csv", index=False)
    assert_reads_as(frame, "a.csv", ignore=["note"])


def test_cells_that_are_merged_down_stand_for_each_row(frame):
    frame.to_excel("a.xlsx", index=False)
    book = openpyxl.load_workbook("a.xlsx")
    for start in range(2, 50, 6):
        book.active.merge_cells(f"A{start}:A{start + 5}")
    book.save("a.xlsx")
    assert_reads_as(frame, "a.xlsx")


def test_ids_that_lost_digits_are_refused(frame):
    frame.assign(who=1234567890123450 + 10 * (frame["who"] // 4)).to_excel("a.xlsx", index=False)
    frame.assign(who=123456789012345000 + 1000 * frame["who"]).to_csv("a.csv", index=False)
    for file in ("a.xlsx", "a.csv"):
        with pytest.raises(ValueError, match="rounded"):
            bm.read_logs(file, **ROLES)
    with pytest.raises(ValueError, match=r"task\[0\] is an id that was rounded"):
        bm.TaskLogs(np.float32([3e7, 3e7 + 1]), np.ones((2, 1)), [1, 2])


def test_a_browsers_time_zone_is_ahead_of_greenwich(frame):
    times = ["Tue Jul 02 2024 12:00:00 GMT-0400 (Eastern Daylight Time)", "Tue Jul 02 2024 17:00:00 GMT+0200"]
    logs = from_frame(frame[:2].assign(when=times), time="when")
    assert logs.time.astype("datetime64[h]").astype(str).tolist() == ["2024-07-02T15", "2024-07-02T16"]


def test_unix_times_are_known_by_their_values(frame, rng):
    with pytest.raises(ValueError, match=r"column 'last'.*looks like a date"):
        from_frame(frame.assign(last=rng.integers(16 * 10**11, 17 * 10**11, 48)))
    assert from_frame(frame.assign(bytes=rng.integers(10**8, 10**10, 48))).own_schema.columns[0].name == "bytes"


@pytest.mark.parametrize(
    ("change", "options", "note"),
    [
        (lambda f: f.assign(at=np.float32(1.6e9 + f.index)), {"time": "at"}, "only to the nearest 128"),
        (lambda f: pd.concat([f.round()] * 3), {}, "96 of 144 rows repeat"),
        (lambda f: f.assign(kind=["red big", "red", "big old"] * 16), {"tags": ["kind"]}, "counts as one tag"),
        (lambda f: f.rename(columns={"stars": "latency_ms"}), {"reward": "latency_ms"}, "taken as better"),
    ],
)
def test_what_may_mislead_gets_a_note(change, options, note, frame):
    with pytest.warns(bm.DataWarning, match=note):
        bm.TaskLogs.from_frame(change(frame), **ROLES | options)


def test_lists_of_tags_from_polars_and_too_many_tags(frame):
    lists = [["a", "b"], ["b"], ["c"], []] * 12
    logs = from_frame(polars.from_pandas(frame).with_columns(tags=polars.Series(lists)), tags=["tags"])
    assert np.array_equal(logs.own_features, from_frame(frame.assign(tags=lists), tags=["tags"]).own_features)
    items = pd.DataFrame({"what": range(900), "tags": [f"z{at % 3}|rare{at}" for at in range(900)]})
    with pytest.warns(bm.DataWarning, match="903 tags; all but the 500 commonest"):
        assert from_frame(frame, items=items, tags=["tags"]).items.columns[0].categories[-3:] == ("z0", "z1", "z2")


@pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")
def test_serving_keeps_what_is_known_of_items_and_ids(frame, cli):
    items = pd.DataFrame({"what": range(6), "tags": ["hot", "cold|hot", "cold"] * 2})
    frame["stars"] += 3 * (frame["what"] % 3 == 0)
    prior = bm.Pooled().fit(from_frame(frame, items=items, tags=["tags"]))
    agent = bm.BayesGreedy().start(prior)
    assert agent.predict([{"what": 0}, {"what": 2, "tags": "cold"}]) == pytest.approx(agent.predict([0, 2]))
    assert agent.recommend(among=[3, 1, "3"], exclude=["1.0"]) == [3]

    prior.save("prior.json")
    Path("events.csv").write_text("who,what,stars,tags\n-7,neü,5,hot\n", "utf-8")
    cli("recommend", "prior.json", "events.csv", "--keep-seen")
    written = pd.read_csv("recommendations.csv").set_index("what")
    known = bm.BayesGreedy().start(prior.with_items(pd.DataFrame({"what": ["neü"], "tags": ["hot"]})))
    assert written.loc["neü", "expected_reward"] == pytest.approx(known.predict(["neü"]).item())
    assert Path("recommendations.csv").read_text("utf-8").startswith("\ufeffwho,what,rank,expected_reward\n-7,")

    frame.rename(columns={"what": "rank"}).to_csv("logs.csv", index=False)
    cli("fit", "logs.csv", "--task", "who", "--item", "rank", "--reward", "stars", "--learner", "pooled")
    cli("recommend", "prior.json", "logs.csv", "--keep-seen", "--out", "lists.parquet")
    assert list(pd.read_parquet("lists.parquet")) == ["who", "rank", "rank_in_list", "expected_reward"]


@pytest.mark.parametrize(
    ("above", "end"), [("", "\r"), ("", ",\n"), ("Sales of last week\n,,,\n", "\n"), ("sep=,\n", "\n")]
)
def test_a_file_without_a_header_as_people_save_it(above, end, frame):
    Path("bare.csv").write_text(above + frame.to_csv(index=False, header=False, lineterminator="\n").replace("\n", end))
    assert_reads_as(frame, "bare.csv", names=list(frame))


def test_a_short_first_row_is_no_title(frame):
    Path("bare.csv").write_text("a,1\n" + frame.to_csv(index=False, header=False))
    with pytest.raises(ValueError, match="the first row, 'a,1', has not"):
        bm.read_logs("bare.csv", **ROLES, names=list(frame))


def test_one_of_several_files_may_end_its_lines_with_a_separator(frame):
    Path("a.csv").write_text(frame[:7].to_csv(index=False, lineterminator="\n").replace("\n", ",\n"))
    frame[7:].to_csv("b.csv", index=False)
    assert_reads_as(frame, ["a.csv", "b.csv"])


def test_an_empty_day_is_left_out_and_bare_files_ask_for_names(frame):
    Path("days").mkdir()
    Path("days/0.csv").touch()
    frame[:7].to_csv("days/1.csv", index=False, header=False)
    frame[7:].to_csv("days/2.csv", index=False, header=False)
    with pytest.warns(bm.DataWarning, match="1 empty file"):
        assert_reads_as(frame, "days", names=list(frame))
    with pytest.raises(ValueError, match="If the file has no header"):
        bm.read_logs("days/[12].csv", **ROLES)
