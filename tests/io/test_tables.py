import gzip
import inspect
import io
import re

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.io.layout import OPTIONS

CLEAN = "user,price,kind,rating\n007,1.5,café,4\n7,-2.25,tea,3.5\n007,1000,tea,1\nb,0.125,café,2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FEATURES = [[1, 1.5, 1, 0], [1, 1000, 0, 1], [1, -2.25, 0, 1], [1, 0.125, 1, 0]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="logs.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bm.read_logs(tmp_path / name, **{"task": "user", "reward": "rating", **options})

    return read


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"user": str})


def assert_clean(logs):
    assert logs.task_ids.tolist() == ["007", "7", "b"]
    assert logs.features.tolist() == FEATURES
    assert logs.reward.tolist() == [4, 1, 3.5, 2]
    assert [name.lower() for name in logs.schema.feature_names] == ["intercept", "price", "kind=café", "kind=tea"]


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands marks": SEMICOLONS.replace("1000", "1.000"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": SEMICOLONS.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n7", "\n\n,,,\n  \n7") + "\n\n",
    "title": "Ratings by user; March, final\n\n" + CLEAN,
    "padded title": "Export;;;\n;;;\n" + SEMICOLONS,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "case and spaces": CLEAN.replace("user,price,kind,rating", " User ,PRICE, Kind,Rating "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "quoted after spaces": re.sub(r"([^,\n]+)", r'"\1"', CLEAN).replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "no last newline": CLEAN.strip(),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    assert_clean(read(VARIANTS[variant]))


def test_other_containers(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "logs.CSV.GZ"))
    assert_clean(read(frame().to_parquet(), "logs.parquet"))
    assert_clean(read(frame().set_index("user").to_parquet(), "logs.parquet"))
    assert_clean(bm.TaskLogs.from_frame(frame().astype({"kind": "category"}), task="USER", reward="rating"))


@pytest.mark.parametrize("name", ["", "Unnamed: 0"])
def test_an_index_column_is_left_out_aloud(read, name):
    with pytest.warns(bm.DataWarning, match="unnamed first column"):
        assert_clean(read(name + frame().to_csv()))


def test_spellings_of_a_category_are_merged_aloud(read):
    with pytest.warns(bm.DataWarning, match="read 'TEA' as 'tea'"):
        assert_clean(read(CLEAN.replace("1000,tea", "1000,TEA ")))


def test_near_spellings_of_a_category_are_never_split_in_silence(read):
    with pytest.warns(bm.DataWarning, match="read 'cafe"):
        assert_clean(read(CLEAN.replace("0.125,café", "0.125,cafe\u0301")))
    with pytest.warns(bm.DataWarning, match="two categories"):
        read(CLEAN.replace("1000,tea", "1000,tea."))


def test_numbers_are_read_to_the_last_bit(read, rng):
    table = pd.DataFrame({"user": 1, "x": rng.standard_normal(500) * 10.0 ** rng.integers(-20, 20, 500), "rating": 1})
    assert read(table.to_csv(index=False), intercept=False).features[:, 0].tolist() == table["x"].tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2.25", "", r"row 3, column 'price': an empty cell.*--drop-missing"),
        ("-2.25", "N/A", r"row 3, column 'price'.*--drop-missing"),
        ("3.5", "inf", r"row 3, column 'rating': 'inf'.*--drop-missing"),
        ("3.5", "1e999", r"row 3, column 'rating'.*--drop-missing"),
        ("\nb,", "\n\n \n,", r"row 7, column 'user'"),
        ("1000,tea", "1000,#REF!", r"row 4, column 'kind'"),
        ("-2.25", "cheap", r"row 3, column 'price': 'cheap' is a word.*--categorical"),
        ("3.5", "good", r"row 3, column 'rating': 'good' is not a number"),
        ("-2.25", "$2.25", r"row 3, column 'price'.*not a plain number"),
        ("1000", "01000", r"row 4, column 'price'.*leading zero"),
        ("-2.25", '"2,25"', r"row 3, column 'price'.*decimal comma"),
        ("-2.25", "2,25", r"row 3 .* has 5 cells"),
        (",3.5", "", r"row 3 .* has 3 cells"),
        ("rating", "ratings", r"no column 'rating'; did you mean 'ratings'"),
        ("kind", "Price", r"columns 2 and 3 are both named"),
        ("kind", "", r"column 3 has no name"),
        (",3.5", ',"3.5', r"row 3, column 'rating'.*close its quote"),
        ("café,2\n", "café,2\nTotal,999,tea,10\n", r"row 6, column 'user'.*summary"),
        ("\nb,", "\n1.23457E+15,", r"row 5, column 'user'.*rounded"),
        (CLEAN, "", "empty"),
        (CLEAN, "user,rating\n", "no rows"),
    ],
)
def test_faults_name_the_file_the_place_and_the_way_out(read, old, new, message):
    with pytest.raises(ValueError, match=rf"logs\.csv: .*{message}") as caught:
        read(CLEAN.replace(old, new))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "date",
    [
        "2024-03-01",
        "01/03/2024",
        "1.3.24",
        "1 Mar 2024",
        "March 1, 2024",
        "2024-03-01T10:00:00Z",
        "10:30",
        "20240301",
        "1709251200",
    ],
)
def test_a_date_is_refused_unless_left_out(read, date):
    text = CLEAN.replace("\n", f',"{date}"\n').replace(f'rating,"{date}"', "rating,Date")
    with pytest.raises(ValueError, match=r"column 'Date'.*date.*--ignore"):
        read(text)
    assert_clean(read(text, ignore=["date"]))
    assert_clean(read(text, features=["price", "kind"]))


@pytest.mark.parametrize("name", ["created_at", "eventTime", "ts", "orderDate"])
def test_seconds_since_1970_are_a_date_and_a_duration_is_not(name):
    with pytest.raises(ValueError, match=f"{name}.*looks like a date"):
        bm.TaskLogs.from_frame(frame().assign(**{name: 1709251200}), task="user", reward="rating")
    assert bm.TaskLogs.from_frame(frame().assign(watch_time=90_000), task="user", reward="rating").dim == 5


@pytest.mark.parametrize("rows", ['a,1.234,"1,5"\nb,2.567,2', "a,950,1\nb,1.200,2"])
def test_points_that_may_group_thousands_are_asked_about(read, rows):
    with pytest.raises(ValueError, match=r"column 'x'.*--decimal"):
        read(f"user,x,rating\n{rows}")


def test_three_decimals_are_otherwise_decimals(read):
    assert read("user,x,rating\na,1.200,1\nb,2.567,2").features[:, 1].tolist() == [1.2, 2.567]
    assert read("user,x,rating\na,3,1\nb,2.567,2").features[:, 1].tolist() == [3, 2.567]


def test_commas_in_the_names_do_not_hide_the_separator(read):
    assert read("user;price, net, EUR, each;rating\na;1,5;2\n").features.tolist() == [[1, 1.5]]


def test_true_and_false_rewards_are_one_and_zero(read):
    assert read("user,x,rating\na,1,TRUE\na,2,false").reward.tolist() == [1, 0]
    clicks = frame().assign(user=1, rating=[True, False, False, True])
    assert bm.TaskLogs.from_frame(clicks, task="user", reward="rating").reward.tolist() == [1, 0, 0, 1]


def test_long_ids_never_merge():
    ids = pd.array([2**60, 2**60 + 1, None, 2**60], dtype="Int64")
    with pytest.warns(bm.DataWarning, match="dropped 1"):
        logs = bm.TaskLogs.from_frame(frame().assign(user=ids), task="user", reward="rating", drop_missing=True)
    assert logs.task_ids.tolist() == [2**60, 2**60 + 1]
    with pytest.raises(ValueError, match="rounded"):
        bm.TaskLogs.from_frame(frame().assign(user=2.0**60), task="user", reward="rating")


def test_measures_with_a_unit_are_not_categories(read):
    table = pd.DataFrame({"user": 1, "rating": 1, "size": [f"{n} kg" for n in range(5, 15)], "view": ["2D", "3D"] * 5})
    with pytest.raises(ValueError, match="'5 kg' is not a plain number"):
        read(table.to_csv(index=False))
    assert read(table.to_csv(index=False), ignore=["size"]).dim == 3


def test_a_named_row_number_is_pointed_out(read):
    with pytest.warns(bm.DataWarning, match="'index' numbers the rows"):
        read(pd.DataFrame({"user": [1] * 30, "rating": 1}).reset_index().to_csv(index=False))


def test_reading_options_are_refused_for_logs_that_are_read_already(read):
    with pytest.raises(ValueError, match="features tells how to read a file"):
        bm.Table(read(CLEAN), features=["price"])


def test_an_open_decimal_mark_is_asked_for(read):
    text = "user;x;rating\na;1,234;1\nb;5;2\n"
    with pytest.raises(ValueError, match=r"row 2, column 'x'.*--decimal"):
        read(text)
    assert [read(text, decimal=mark).features[0, 1] for mark in ",."] == [1.234, 1234]


def test_dropped_rows_are_counted_and_leave_no_trace(read):
    with pytest.warns(bm.DataWarning, match="dropped 2 of 6 rows"):
        assert_clean(read(CLEAN + "c,,juice,1\nc,1,tea,inf\n", drop_missing=True))


def test_the_intercept_is_added_unless_present_or_declined(read):
    assert read(CLEAN, intercept=False).schema.feature_names[0] == "price"
    assert read("user,version,rating\na,3,1\n").schema.feature_names == ["intercept", "version"]
    assert read("user,one,x,rating\na,1,0,1\na,1,2,3\n").schema.feature_names == ["one", "x"]


def test_codes_become_categories_on_request(read):
    logs = read("user,zip,rating\na,007,1\na,7,2\nb,NA,3\n", categorical=["zip"], intercept=False)
    assert logs.schema.feature_names == ["zip=007", "zip=7", "zip=NA"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "3", "4"], "stored as text"),
        (pd.date_range("2024", periods=4), "date"),
        ([[1], [2], [], [4]], "several values"),
        ([1, "x", 2, 3], "word"),
    ],
)
def test_frames_are_not_silently_retyped(column, message):
    with pytest.raises(ValueError, match=f"column 'extra'.*{message}"):
        bm.TaskLogs.from_frame(frame().assign(extra=column), task="user", reward="rating")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"note": [f"text number {i}" for i in range(1800)]}, "free text"),
        ({"item": [f"i{i % 501}" for i in range(1800)]}, "501 categories, and the limit is 500"),
        ({name: [f"i{i % 400}" for i in range(1800)] for name in "abc"}, "1,20. features, and the limit is 1,000"),
        ({f"x{i}": [1, 2] for i in range(1100)}, "limit is 1,000"),
    ],
)
@pytest.mark.usefixtures("capped_memory")
def test_limits(read, columns, message):
    with pytest.raises(ValueError, match=message):
        read(pd.DataFrame({"user": 1, "rating": 1, **columns}).to_csv(index=False))


@pytest.mark.parametrize("name", ["logs.csv.gz", "logs.parquet", "logs.xlsx"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(ValueError, match=name):
        read(CLEAN, name)


def test_an_agent_takes_arms_in_the_users_own_columns(read, tmp_path):
    bm.NoTransfer().fit(read(CLEAN)).save(tmp_path / "prior.json")
    named, plain = (bm.LinUCB().start(bm.Prior.load(tmp_path / "prior.json"), rng=0) for _ in range(2))
    arms = pd.DataFrame({"name": ["x", "y"], "KIND ": ["Tea", "café"], "price": [3, 1.5]}, index=[10, 20])
    encoded = np.array([[1, 3, 0, 1], [1, 1.5, 1, 0]])
    for row in (arms.iloc[0], arms.iloc[[0]], {"price": 3, "kind": "tea"}):
        named.update(row, 2.0)
        plain.update(encoded[0], 2.0)
    for form in (arms, arms.to_dict("list"), arms.to_dict("records")):
        assert named.scores(form).tolist() == plain.scores(encoded).tolist()
    batches = [bm.LinUCB().start_batch(named.prior, 2) for _ in range(2)]
    for batch, form in zip(batches, (arms, encoded), strict=True):
        batch.update(form, [1.0, 2.0])
    assert batches[0].weights.tolist() == batches[1].weights.tolist()
    with pytest.warns(bm.DataWarning, match="never saw the category 'tee'.*did you mean 'tea'"):
        known, other, new = named.scores([{"price": 1, "kind": kind} for kind in ("tea", "café", "tee")])
    assert min(known, other) - 1 < new < max(known, other)
    for bad, message in [
        (arms.drop(columns="price"), "no column 'price'"),
        (arms.assign(price=[1, np.nan]), "row 20, column 'price'"),
        (arms.assign(price=["1", "1,500"]), "row 20, column 'price'"),
    ]:
        with pytest.raises(ValueError, match=message):
            named.choose(bad)


@pytest.mark.parametrize("reader", [bm.read_logs, bm.TaskLogs.from_frame])
def test_the_signatures_name_every_option_with_its_default(reader):
    _, *parameters = inspect.signature(reader).parameters.values()
    defaults = {own.name: None if own.default is own.empty else own.default for own in parameters}
    assert defaults == {name: option.default for name, option in OPTIONS.items()}
