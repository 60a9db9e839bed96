"""Data that would spoil a fit gets a note or an error. Every format reads as the clean table does."""

import uuid
import warnings
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array

import banditmeta as bm

ROLES = {"task": "customer", "reward": "rating"}
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame({
    "customer": [f"c{number // 25}" for number in range(300)],
    "cuisine": RNG.choice(["Indian", "Thai"], 300),
    "price": RNG.integers(500, 3000, 300) / 100,
    "rating": RNG.normal(5, 1, 300).round(2),
})  # fmt: skip
WANTED = bm.TaskLogs.from_frame(CLEAN, **ROLES)


def cell(column, value, frame=CLEAN):
    return frame.assign(**{column: frame[column].astype(object).mask(frame.index == 40, value)})


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / "logs.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True, action="always") as caught:
            logs = bm.read_logs(tmp_path / "logs.csv", **ROLES, **options)
        return logs, " ".join(str(warning.message) for warning in caught)

    return read


DAYS, FEW_PRICES = RNG.integers(1, 20, 300), CLEAN["price"].round().astype(str)
NOTED = {
    "a wild reward": (cell("rating", -999), "row 42: the reward is -999"),
    "a wild cell": (cell("price", 9999), "row 42: column 'price' is 9999"),
    "a subtotal": (cell("rating", 201.5, cell("customer", "c1 total")), "row 42: the reward is 201.5"),
    "every row twice": (pd.concat([CLEAN] * 2), "300 of 600 rows repeat an earlier row, such as row 302"),
    "one reward": (CLEAN.assign(rating=1), "every reward is 1"),
    "always 1": (CLEAN.assign(in_stock=1), "'in_stock' is always 1, so it became the intercept"),
    "rupees": (CLEAN.assign(price="₹" + FEW_PRICES), "'price' is mostly digits"),
    "reais": (CLEAN.assign(price="R$ " + FEW_PRICES), "'price' is mostly digits"),
    "short dates": (CLEAN.assign(day=[f"01/{day:02}" for day in DAYS]), "'day' is mostly digits"),
    "French dates": (CLEAN.assign(day=[f"{day:02} janvier 2024" for day in DAYS]), "'day' is mostly digits"),
    "Cyrillic": (CLEAN.replace("Thai", "Тай").to_csv(index=False).encode("cp1251"), "read as Windows-1252"),
    "two encodings": (
        CLEAN.to_csv(index=False).replace("Thai", "Thaï", 9).encode().replace(b"Thai", b"Tha\xef"),
        "Windows-1252",
    ),
}


@pytest.mark.parametrize("name", NOTED)
def test_it_gets_a_note(name, read):
    assert NOTED[name][1] in read(NOTED[name][0])[1]


def test_clean_or_skewed_data_and_a_named_encoding_get_none(read):
    assert read(CLEAN)[1] == read(CLEAN.assign(rating=np.exp(1.5 * CLEAN["rating"])))[1] == ""
    logs, notes = read(NOTED["Cyrillic"][0], encoding="cp1251")
    assert (logs.schema.columns[0].categories, notes) == (("Indian", "Тай"), "")


@pytest.mark.parametrize(
    ("column", "value"), [("cuisine", "#REF!"), ("customer", "#N/A"), ("price", "#DIV/0!"), ("rating", "None")]
)
def test_spreadsheet_errors_are_missing_values(column, value, read):
    with pytest.raises(ValueError, match=f"row 42, column '{column}'.*missing"):
        read(cell(column, value))
    logs, notes = read(cell(column, value), drop_missing=True)
    assert (logs.n_rows, logs.dim, notes[:16]) == (299, 4, "dropped 1 of 300")


def test_side_tables_get_the_same_care(with_ids, make_ratings):
    ratings, films, users = make_ratings(users=60)
    with pytest.warns(bm.DataWarning, match="items: .*'price' is mostly digits"):
        with_ids(ratings, films.assign(price=[f"₹{number % 9}.50" for number in range(60)]))
    with pytest.warns(bm.DataWarning, match="profiles: row 40: column 'age' is 9999"):
        with_ids(ratings, profiles=cell("age", 9999, users.assign(age=20 + users.index % 17)).astype({"age": int}))
    with pytest.warns(bm.DataWarning, match=r"missing values count as the average \(1 in 'kind'\)"):
        assert with_ids(ratings, cell("kind", "#REF!", films)).items.content.shape == (60, 2)


def test_ids_as_floats(read):
    numbers = CLEAN["customer"].str[1:].astype(int)
    with pytest.raises(ValueError, match="rounded to a float"):
        bm.TaskLogs.from_frame(CLEAN.assign(customer=(numbers + 40_000_000).astype("float32")), **ROLES)
    assert read(CLEAN.assign(customer=numbers.map("{:.18e}".format)))[0].n_tasks == 12


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (pa.binary(16), lambda n: uuid.UUID(int=n).bytes),
        (pa.uuid(), lambda n: uuid.UUID(int=n).bytes),
        (pa.decimal128(38, 0), lambda n: Decimal(10**30 + n)),
    ],
    ids=["binary", "uuid", "decimal"],
)
def test_parquet_ids_of_any_type(kind, make, tmp_path):
    ids = pa.array([make(number // 25) for number in range(300)], kind)
    pq.write_table(pa.table(CLEAN).set_column(0, "customer", ids).replace_schema_metadata(), tmp_path / "logs.parquet")
    assert bm.read_logs(tmp_path / "logs.parquet", **ROLES).counts.tolist() == [25] * 12


def test_partitions_007_and_7_are_two(tmp_path):
    CLEAN.assign(customer=["007", "7"] * 150).to_parquet(tmp_path / "logs.parquet", partition_cols=["customer"])
    assert sorted(bm.read_logs(tmp_path / "logs.parquet", **ROLES).task_ids) == ["007", "7"]


WRITERS = {
    "xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2),
    "jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "feather": CLEAN.to_feather,
    "txt": lambda path: path.write_text(CLEAN.to_string(index=False)),
} | dict.fromkeys(["zip", "csv.bz2", "csv.xz"], lambda path: CLEAN.to_csv(path, index=False))


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_reads_alike(ending, tmp_path):
    WRITERS[ending](tmp_path / f"logs.{ending}")
    logs = bm.read_logs(tmp_path / f"logs.{ending}", **ROLES)
    assert (logs.features.tolist(), logs.reward.tolist()) == (WANTED.features.tolist(), WANTED.reward.tolist())


def test_anything_with_names_is_matched_by_name():
    arms = pd.DataFrame({"price": [9.0, 20], "id": [1, 2], "cuisine": ["Thai", "Indian"]})
    agent = bm.LinUCB().start(bm.NoTransfer().fit(bm.TaskLogs.from_frame(pl.from_pandas(CLEAN), **ROLES)))
    agent.update(namedtuple("Arm", "price cuisine")(7, "Thai"), 3)
    wanted = agent.scores([[1, 0, 1, 9], [1, 1, 0, 20]]).tolist()
    for same in (
        pl.from_pandas(arms),
        pa.table(arms),
        list(arms.itertuples()),
        arms.to_records(),
        arms.to_dict("list"),
    ):
        assert agent.scores(same).tolist() == wanted


@pytest.mark.parametrize(("logged", "served"), [(int, bool), (bool, int)])
def test_a_flag_is_the_same_as_1_or_as_true(logged, served):
    frame = CLEAN.assign(cuisine=(CLEAN["cuisine"] == "Thai").astype(logged))
    agent = bm.LinUCB().start(bm.NoTransfer().fit(bm.TaskLogs.from_frame(frame, **ROLES)))
    assert agent.scores(frame[:9].astype({"cuisine": served})).tolist() == agent.scores(frame[:9]).tolist()


def test_an_intercept_served_otherwise_gets_a_note(read):
    agent = bm.LinUCB().start(bm.Pooled().fit(read(CLEAN.assign(in_stock=1))[0]))
    with pytest.warns(bm.DataWarning, match="'in_stock' was always 1"):
        agent.scores(CLEAN.assign(in_stock=0))


def test_lists_are_named_and_sparse_matrices_read():
    with pytest.raises(ValueError, match=r"'cuisine'.*several values; name the column in tags"):
        bm.TaskLogs.from_frame(CLEAN.assign(cuisine=[["a", "b"]] * 300), **ROLES)
    assert np.array_equal(bm.TaskLogs(WANTED.task, csr_array(WANTED.features), WANTED.reward).features, WANTED.features)


def test_tasks_are_selected_by_id():
    assert WANTED.select(ids=["c3", "c1"]).task_ids.tolist() == ["c1", "c3"]
    with pytest.raises(ValueError, match="no task 'c99'"):
        WANTED.select(ids=["c99"])


def test_one_more_category_is_a_cold_start():
    more, learner = bm.TaskLogs.from_frame(cell("cuisine", "Greek"), **ROLES), bm.EmpiricalBayes()
    assert learner.refit(more, learner.fit(WANTED)).mean.tolist() == learner.fit(more).mean.tolist()
