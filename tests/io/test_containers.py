"""One table reads alike from every container and format, or is refused with the cause."""

import shutil
import tempfile
import unicodedata
import uuid
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditmeta as bm

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({
    "who": RNG.choice(["007", "7", "Zoë", "a b/c"], 40),
    "what": RNG.integers(5, size=40),
    "size": RNG.choice([0.5, 2.0, -10.25], 40),
    "sky": RNG.choice(["sun", "rain"], 40),
    "stars": RNG.uniform(1, 5, 40).round(2),
    "at": np.arange(40),
})  # fmt: skip
ROLES = {"task": "who", "item": "what", "reward": "stars", "time": "at", "context": ["size", "sky"]}


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def write_zstd(frame, path):
    with pa.output_stream(path) as file:
        file.write(frame.to_csv(index=False).encode())


WRITERS = {
    **dict.fromkeys([".csv", ".csv.gz", ".csv.bz2", ".csv.xz", ".csv.zip"], lambda f, p: f.to_csv(p, index=False)),
    ".tsv": lambda f, p: f.to_csv(p, index=False, sep="\t", encoding="utf-16"),
    ".csv.zst": write_zstd,
    **dict.fromkeys([".jsonl", ".jsonl.gz"], lambda f, p: f.to_json(p, orient="records", lines=True)),
    ".json": lambda f, p: f.to_json(p, orient="records"),
    ".parquet": lambda f, p: f.to_parquet(p),
    ".pq": lambda f, p: f.convert_dtypes().to_parquet(p),
    ".feather": lambda f, p: f.reset_index(drop=True).to_feather(p),
    ".arrow": write_stream,
    ".xlsx": lambda f, p: f.to_excel(p, index=False),
}


def as_rows(logs):
    rows = pd.DataFrame(logs.own_features, columns=logs.own_schema.feature_names).sort_index(axis=1)
    rows = rows.assign(who=list(map(str, logs.task)), what=logs.item, stars=logs.reward)
    return rows.set_axis(logs.time.astype(int)).sort_index()


def write_parts(folder, ending, keys, cuts):
    for number, rows in enumerate(np.split(np.arange(len(TABLE)), sorted(cuts))):
        piece = TABLE.iloc[rows]
        for values, part in piece.groupby(keys) if keys else [((), piece)]:
            place = folder.joinpath(*(f"{k}={str(v).replace('/', '%2F')}" for k, v in zip(keys, values, strict=True)))
            place.mkdir(parents=True, exist_ok=True)
            WRITERS[ending](part.drop(columns=keys).iloc[:, :: (-1) ** number], place / f"part{number}{ending}")


@pytest.mark.parametrize("ending", WRITERS)
@settings(max_examples=5)
@given(
    container=st.sampled_from(["folder", "pattern", "list", "zip"]),
    keys=st.lists(st.sampled_from(["who", "what", "size", "sky"]), max_size=2, unique=True),
    cuts=st.sets(st.integers(1, 39), max_size=2),
)
def test_parts_and_partitions_read_as_the_whole(ending, container, keys, cuts):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "logs")
        write_parts(folder, ending, keys, cuts)
        files = sorted(folder.rglob("part*"))
        source = {"folder": folder, "pattern": f"{folder}/**/part*"}.get(container, files)
        if container == "zip" and not ending.endswith(".zip"):
            with zipfile.ZipFile(source := Path(scratch, "all.zip"), "w") as archive:
                for file in files:
                    archive.write(file, file.relative_to(folder))
        found = as_rows(bm.read_logs(source, **ROLES))
    pd.testing.assert_frame_equal(found, as_rows(bm.TaskLogs.from_frame(TABLE, **ROLES)))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **options):
    return bm.read_logs(source, **ROLES | options)


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), ("_spark_metadata/0", "Spark")],
)
@pytest.mark.parametrize("source", ["lake", "lake/*/*.parquet", "lake.zip"])
def test_a_table_whose_log_tells_the_live_files_is_refused(marker, name, source):
    TABLE.to_parquet("lake", partition_cols=["sky"])
    Path("lake", marker).parent.mkdir()
    Path("lake", marker).write_text("{}")
    shutil.make_archive("lake", "zip", base_dir="lake")
    with pytest.raises(ValueError, match=f"{name}.*deleted or uncommitted rows"):
        read(source)


@pytest.mark.parametrize(
    ("source", "files"),
    [("_sp", 1), ("_sp/**/*.parquet", 2), ("_sp/*", 2), ("_sp/**", 2), ("_sp/_temporary/*/*", 1), ("_sp/_t*", 1)],
)
def test_a_pattern_passes_over_uncommitted_files_unless_it_names_them(source, files):
    Path("_sp/_temporary/0").mkdir(parents=True)
    for name in ("part-0.parquet", "_may.parquet", "_temporary/0/part-0.parquet", "_common_metadata"):
        TABLE.assign(at=TABLE["at"] + 100 * len(name)).to_parquet(f"_sp/{name}")
    assert read(source).n_rows == 40 * files


@pytest.mark.parametrize("source", ["athena", "athena/20240301_00007_abcde", "athena.zip"])
def test_parquet_without_an_ending_and_with_the_index_of_dask(source):
    Path("athena").mkdir()
    TABLE.rename_axis("__null_dask_index__").sample(frac=1, random_state=0).to_parquet("athena/20240301_00007_abcde")
    shutil.make_archive("athena", "zip", "athena")
    TABLE.to_parquet("plain.parquet")
    assert read(source).schema.feature_names == read("plain.parquet").schema.feature_names


def test_any_space_in_an_id_is_one():
    TABLE.assign(what=["green tea", "green\u00a0tea", "green\u202ftea", "soup"] * 10).to_csv("a.csv", index=False)
    items = read("a.csv").items
    assert sorted(items.ids) == ["green tea", "soup"]
    assert items.positions(["green\u00a0tea"]) == items.positions(["green tea"])


def test_a_partition_by_date_is_a_date():
    TABLE.assign(day=["2024-03-01", "2024-03-02"] * 20).to_parquet("days", partition_cols=["day"])
    with pytest.raises(ValueError, match=r"column 'day'.*name it in time"):
        read("days")
    assert read("days", time="day", ignore=["at"]).time.dtype.kind == "M"


@pytest.mark.parametrize(
    "change",
    [lambda f: f.astype({"sky": "category"}), lambda f: f.convert_dtypes(), lambda f: f.astype({"what": "uint8"})],
)
def test_parts_may_differ_in_their_types(change):
    change(TABLE[:20]).to_parquet("0.parquet")
    TABLE[20:].sample(frac=1, random_state=0).to_parquet("1.parquet")
    pd.testing.assert_frame_equal(as_rows(read(".")), as_rows(bm.TaskLogs.from_frame(TABLE, **ROLES)))


@pytest.mark.parametrize(
    ("times", "fault"),
    [
        (["2024-11-03 01:30:00 EDT", "2024-11-03 01:10:00 EST"], "names its time zone"),
        (["2024-03-01T10:00:00+05:00", "2024-03-01T08:00:00"], "has no time zone"),
        (["2024-11-03 01:30:00 -0400 EDT", "2024-11-03 01:10:00 -0500 EST"], None),
        (["2024-03-01T10:00:00+05:00", "2024-03-01T08:00:00Z"], None),
        (["2024-03-01 10:00:00 UTC", "2024-03-01 11:00:00"], None),
        (["March 1, 2024 11:00 AM", "March 1, 2024 1:00 PM"], None),
    ],
)
def test_times_in_zones_are_ordered_or_refused(times, fault):
    pd.DataFrame({"who": 1, "stars": [2, 1], "at": times[::-1]}).to_csv("a.csv", index=False)
    if fault is None:
        assert read("a.csv", item=None, context=[]).reward.tolist() == [1, 2]
    else:
        with pytest.raises(ValueError, match=fault):
            read("a.csv", item=None, context=[])


def test_uuids_are_text_with_dashes():
    ids = [uuid.UUID(int=7**40 + number) for number in range(5)]
    column = pa.array([ids[at].bytes for at in TABLE["what"]], pa.uuid())
    pq.write_table(pa.table(TABLE.drop(columns="what")).append_column("what", column), "a.parquet")
    assert sorted(read("a.parquet").items.ids) == list(map(str, ids))


def test_a_null_in_json_leaves_long_ids_whole():
    TABLE.assign(who=pd.array([None, *(2**60 + np.arange(39) % 6)], "Int64")).to_json(
        "a.jsonl", orient="records", lines=True
    )
    with pytest.warns(bm.DataWarning, match="dropped 1 of 40"):
        assert read("a.jsonl", drop_missing=True).n_tasks == 6


def test_one_id_in_two_spellings_is_one():
    who = [unicodedata.normalize(("NFC", "NFD")[row % 2], name) for row, name in enumerate(TABLE["who"])]
    TABLE.assign(who=who, what=[f"{at}{'.0' * (row % 2)}" for row, at in enumerate(TABLE["what"])]).to_csv(
        "a.csv", index=False
    )
    pd.testing.assert_frame_equal(as_rows(read("a.csv")), as_rows(bm.TaskLogs.from_frame(TABLE, **ROLES)))
    assert bm.TaskLogs.from_frame(TABLE.assign(who=["1.1", "1.10"] * 20), **ROLES).n_tasks == 2


def test_a_zip_that_python_cannot_unpack_is_named():
    TABLE.to_csv("a.csv.zip", index=False)
    content = bytearray(Path("a.csv.zip").read_bytes())
    content[8] = content[content.rfind(b"PK\1\2") + 10] = 9  # Deflate64, as Windows packs large files.
    Path("a.csv.zip").write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.csv\.zip.*compression method"):
        read("a.csv.zip")


def test_formulas_without_values_are_named_only_where_they_are_needed():
    book = openpyxl.Workbook()
    for row in [[*TABLE, "twice"], *([*row, "=E2*2"] for row in TABLE.to_numpy().tolist())]:
        book.active.append(row)
    book.save("a.xlsx")
    with pytest.raises(ValueError, match="column 'twice': a formula was never calculated"):
        read("a.xlsx")
    assert read("a.xlsx", ignore=["twice"]).n_rows == 40


@pytest.mark.parametrize("header", [True, False])
def test_double_colons_part_cells_only_where_they_are_the_separator(header):
    Path("a.dat").write_text(TABLE.to_csv(index=False, header=header).replace(",", "::"), "utf-8")
    names = None if header else list(TABLE)
    pd.testing.assert_frame_equal(as_rows(read("a.dat", names=names)), as_rows(bm.TaskLogs.from_frame(TABLE, **ROLES)))
    TABLE.assign(who="std::" + TABLE["who"]).to_csv("b.csv", index=False, header=header)
    assert "std::007" in read("b.csv", names=names).task_ids


def test_a_short_row_in_a_file_without_a_header_is_numbered_as_it_stands():
    Path("a.csv").write_text("Sales\na,tea,4\nb,tea\nc,jam,2\n")
    with pytest.raises(ValueError, match=r"row 3 \('b,tea'\) has 2 cells, and names \(--names\) has 3"):
        bm.read_logs("a.csv", task="u", item="i", reward="y", names=["u", "i", "y"])


def test_an_empty_cell_among_words_is_a_category_in_logs_and_in_arms():
    table = TABLE.assign(sky=["sun", "", "NA", "rain"] * 10, stars=[1.0, 5, 5, 1] * 10 + TABLE["stars"] / 100)
    table.to_csv("a.csv", index=False)
    logs = read("a.csv", item=None, context=[], features=["sky"])
    assert logs.schema.feature_names == ["intercept", "sky=rain", "sky=sun", "sky=(missing)"]
    assert bm.BayesGreedy().start(bm.Pooled().fit(logs)).predict([{"sky": None}]) == pytest.approx(5, abs=0.1)
    with pytest.warns(bm.DataWarning, match="dropped 20 of 40"):
        read("a.csv", drop_missing=True)


def test_an_items_content_may_be_wider_than_the_logs_features():
    items = pd.DataFrame(RNG.standard_normal((5, 1100))).add_prefix("x").assign(what=range(5))
    assert bm.TaskLogs.from_frame(TABLE, **ROLES, items=items).items.content.shape == (5, 1100)


def test_several_columns_name_a_task():
    pairs = [(1, 11), (11, 1), ("1,1", 1), (1, "1,1")]
    table = TABLE.assign(who=[str(who) for who, _ in pairs] * 10, block=[str(block) for _, block in pairs] * 10)
    subjects = pd.DataFrame({"who": ["1,1", "11", "1"], "age": [30, 40, 50]})
    logs = bm.TaskLogs.from_frame(table, **ROLES | {"task": ["who", "block"]}, profiles=subjects)
    assert (logs.counts.tolist(), logs.profiles.ravel().tolist()) == ([10] * 4, [50, 40, 30, 50])
    assert logs.select(ids=[(11, 1)]).reward.tolist() == table["stars"][1::4].tolist()
    with pytest.raises(ValueError, match="row 3, column 'block': an empty cell"):
        bm.TaskLogs.from_frame(
            table.assign(block=table["block"].mask(table.index == 3)), **ROLES | {"task": ["who", "block"]}
        )


def test_the_commands_keep_a_tasks_columns_apart(cli):
    TABLE.assign(block=np.arange(40) // 20).drop(columns=["size", "sky", "at"]).to_csv("a.csv", index=False)
    roles = "--task", "who,block", "--item", "what", "--reward", "stars"
    assert cli("fit", "a.csv", *roles, "--learner", "item-mean")[1].startswith("8 tasks")
    assert cli("update", "prior.json", "a.csv")[0] == 0
    assert cli("recommend", "prior.json", "a.csv", "--top", 1, "--keep-seen")[0] == 0
    lists = pd.read_csv("recommendations.csv")
    assert (list(lists)[:3], len(lists.drop_duplicates(["who", "block"]))) == (["who", "block", "what"], 8)
    assert cli("compare", "--env", "table", "--data", "a.csv", *roles, "--methods", "random", "--repeats", 1)[0] == 0
