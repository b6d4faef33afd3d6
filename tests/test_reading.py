"""Tables in memory: cleaning, ids, dates, layouts and schedules."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesfda.reading import match_ids, read, read_like, read_schedule


def table(**changes):
    columns = {"id": [2, 1, 2, 1], "time": [1.0, 3.0, 0.0, 2.0], "value": [10.0, 20, 30, 40]}
    return pd.DataFrame(columns | changes)


def rows(visits):
    return visits.to_frame().iloc[:, :3].to_numpy().tolist()


SORTED = [[1, 2, 40], [1, 3, 20], [2, 0, 30], [2, 1, 10]]


@pytest.mark.parametrize("seed", range(25))
def test_any_table_reads_as_pandas_would_clean_it(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 60)
    frame = pd.DataFrame(rng.integers(0, 6, (n, 3)), columns=["id", "time", "value"], dtype=float)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    if seed % 2:
        frame = frame.sort_values(["id", "time"])
    if seed % 3 == 0:
        frame["id"] = frame["id"].map("s{:g}".format, na_action="ignore")
    visits = read(frame)
    assert rows(visits) == frame.dropna().sort_values(list(frame)).to_numpy().tolist()
    assert visits.ids.tolist() == sorted(frame["id"].dropna().unique())
    assert visits.n_visits + sum(visits.left_out.values()) == n


def test_gaps_are_counted_by_reason_and_an_unmeasured_subject_stays():
    visits = read(table(id=[1, None, 2, 3], time=[0, 0, None, 0], value=[1, 1, 1, None]))
    assert visits.left_out == {"a missing id": 1, "a missing time": 1, "a missing value": 1}
    assert visits.counts.tolist() == [1, 0, 0]
    assert visits.ids.dtype == np.int64


def test_visits_and_table_do_not_share_memory():
    frame = table(id=[1, 1, 1, 1], time=[0.0, 0, 0, 0], value=[4.0, 3, 2, 1], age=[5.0] * 4)
    visits = read(frame)
    assert frame["value"].tolist() == [4, 3, 2, 1]
    frame.loc[:, ["time", "value", "age"]] = 9.0
    assert visits.to_frame().to_numpy().tolist() == [[1, 0, k, 5] for k in (1, 2, 3, 4)]


@pytest.mark.parametrize("dtype", ["Int64", "float32", "int64[pyarrow]", "category", object])
def test_column_types_do_not_matter(dtype):
    assert rows(read(table().astype(int).astype(dtype))) == SORTED


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table().drop(columns="value"), "no column 'value'.*'id', 'time'.*value="),
        (table(value=[1, "<0.5", 2, 3]), "'value' holds '<0.5' in row 1, which is a limit"),
        (table(time=[1, 2, "late", 3]), "'time' holds 'late' in row 2, which is not a number"),
        (table(value=[1, 2, 3, -np.inf]), "-inf in row 3, which is infinite"),
        (table(value=["1,234", "2", "3", "4"]), "decimals or thousands.*decimal="),
        (table(value=["1,5", "2,5", "3.5", "4"]), "'3.5' in row 2.*decimal mark"),
        (table(value=pd.date_range("2020", periods=4)), "not a number"),
        (pd.concat([table(), table()["value"]], axis=1), "2 columns are named 'value'"),
    ],
)
def test_errors_name_the_cell_and_the_fix(frame, message):
    with pytest.raises(ValueError, match=message):
        read(frame)


def test_traits_are_the_columns_with_one_value_a_subject():
    frame = table(Sex=["f", None, None, "m"], dose=[1, 2, 3, 2], age=[None, 7, None, 7])
    visits = read(frame.assign(notes=[[1], [2], [3], [4]]))
    assert visits.trait("sex").to_dict() == {1: "m", 2: "f"}
    assert visits.trait("age").isna().tolist() == [False, True]
    assert visits.varying == {"dose": 2, "notes": 1}
    assert list(visits.keeping(["sex"]).traits) == ["Sex"]
    with pytest.raises(ValueError, match="'dose' varies within subject 2"):
        visits.trait("dose")


def test_ids_keep_their_form():
    assert read(table(id=["7", "007", "7 ", "10"])).ids.tolist() == ["007", "10", "7"]
    assert read(table(id=[1, "a", "1", 2.0])).ids.tolist() == ["1", "2", "a"]
    assert read(table(id=["AB", "NA", "AB", "NA"])).ids.tolist() == ["AB", "NA"]
    assert read(table(id=["P1", "NA", "P1", ""])).left_out == {"a missing id": 2}


def test_numbers_and_text_match_and_a_lost_zero_is_an_error():
    assert match_ids(pd.Index(["10", "7"]), pd.Index([7, 8])).tolist() == [1, -1]
    assert match_ids(pd.Index([7, 10]), pd.Index(["10", "x"])).tolist() == [1, -1]
    for known, asked in ((["007"], [7]), ([7], ["007"])):
        with pytest.raises(ValueError, match="Write the ids alike"):
            match_ids(pd.Index(known), pd.Index(asked))


DATES = ["2020-01-14", "2020-03-01", "2020-01-04", "2020-02-20"]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", None])
@pytest.mark.parametrize(
    ("origin", "days"),
    [("first", [0, 10, 0, 10]), ("born", [19, 29, 3, 13]), ("2020-01-02", [49, 59, 2, 12])],
)
def test_dates_count_from_the_origin(form, origin, days):
    when = pd.to_datetime(pd.Series(DATES))
    frame = table(
        time=when.dt.strftime(form) if form else when, born=["2020-01-01", "2020-02-01"] * 2
    )
    assert read(frame, origin=origin).time.tolist() == days
    np.testing.assert_allclose(read(frame, origin=origin, unit="weeks").time * 7, days)


def test_doubtful_dates_are_refused():
    with pytest.raises(ValueError, match=r"holds dates.*origin='first'"):
        read(table(time=DATES))
    with pytest.raises(ValueError, match="is for dates"):
        read(table(), origin="first")
    with pytest.raises(ValueError, match="'2020-02-30' in row 3, which is not a date"):
        read(table(time=[*DATES[:3], "2020-02-30"]), origin="first")
    with pytest.raises(ValueError, match="'born' is empty for subject 1"):
        read(table(time=DATES, born=["2000-01-01", None] * 2), origin="born")
    either = table(time=["01/02/2020", "01/03/2020", "01/01/2020", "01/01/2020"])
    with pytest.raises(ValueError, match="day and month are ambiguous"):
        read(either, origin="first")
    assert read(either, origin="first", date_format="%d/%m/%Y").time.tolist() == [0, 60, 0, 31]


def test_durations_and_compact_dates():
    assert rows(read(table(time=pd.to_timedelta([1, 3, 0, 2], "h")), unit="hours")) == SORTED
    compact = table(time=[int(day.replace("-", "")) for day in DATES])
    assert read(compact, origin="first", date_format="%Y%m%d").time.tolist() == [0, 10, 0, 10]


WIDE = table().pivot(index="id", columns="time", values="value")


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (table().set_index(["id", "time"]), {}),
        (table().to_dict("list"), {}),
        ({"Ly": [[40, 20], [10, 30]], "Lt": [[2, 3], [1, 0]]}, {}),
        ((np.array([[40, 20], [10, 30]]), np.array([[2, 3], [1, 0]])), {}),
        (xr.DataArray(WIDE.rename_axis(index="subject")), {}),
        (table().set_index(["id", "time"]).to_xarray(), {}),
        (WIDE, {"wide": True}),
        (WIDE.rename(columns="Week {:g}".format).reset_index().assign(apoe4=1), {"wide": True}),
        (WIDE.rename(columns="t-{:g}".format).assign(x1=0, x2=0), {"wide": "t"}),
    ],
)
def test_every_layout_gives_the_same_visits(source, options):
    visits = read(source, **options)
    assert rows(visits) == SORTED
    assert rows(read_like(table(), visits.columns)) == SORTED


def test_lists_keep_ids_covariates_and_empty_subjects():
    visits = read({"Ly": [[1, 2], []], "Lt": [[0, 1], []], "Lid": ["b", "a"], "age": [30, 40]})
    assert visits.counts.tolist() == [0, 2]
    assert visits.trait("age").to_dict() == {"a": 40, "b": 30}
    with pytest.raises(ValueError, match="Subject 2 has 1 times and 2 values"):
        read({"Ly": [[1], [1, 2]], "Lt": [[0], [0]]})


def test_two_sets_of_wide_columns_are_not_guessed_between():
    with pytest.raises(ValueError, match=r"not clear which columns are times.*'a1', 'b1'"):
        read(pd.DataFrame({"id": [1], "a1": 0, "a2": 0, "b1": 0, "b2": 0}), wide=True)


@pytest.mark.parametrize("asked", [[2, 0, 2], ["2", "0", "2"], ["2", "new", "2"]])
def test_a_schedule_keeps_its_order_and_adds_unseen_subjects(asked):
    at = pd.DataFrame({"id": asked, "time": [5, 1, 4], "age": [None, 60, None]})
    history, owner, time = read_schedule(read(table(age=[20, 10, 20, 10])), at)
    assert history.ids.is_monotonic_increasing
    assert history.ids[owner].astype(str).tolist() == list(map(str, asked))
    assert history.counts[owner].tolist() == [2, 0, 2]
    assert history.value[history.starts[owner[0]]] == 30
    assert history.trait("age").iloc[owner].tolist() == [20, 60, 20]
    assert time.tolist() == [5, 1, 4]


@pytest.mark.parametrize("empty", [pd.DataFrame(), table()[:0]])
def test_an_empty_history_is_valid(empty):
    history, owner, _ = read_schedule(read(empty), pd.DataFrame({"id": ["a"], "time": [1]}))
    assert (history.ids.tolist(), history.n_visits, owner.tolist()) == (["a"], 0, [0])


def test_a_schedule_counts_dates_from_the_history():
    history = read(table(time=DATES), origin="first")
    at = pd.DataFrame({"id": [2, 9, 9], "time": ["2020-02-04", "2021-01-03", "2021-01-01"]})
    assert read_schedule(history, at).time.tolist() == [31, 2, 0]
    assert read_schedule(history, at.assign(time=[1, 2, 3])).time.tolist() == [1, 2, 3]


def test_a_schedule_refuses_gaps_and_contradictions():
    history = read(table(age=[20, 10, 20, 10]))
    with pytest.raises(ValueError, match="row 1, and a forecast needs a time"):
        read_schedule(history, pd.DataFrame({"id": [1, 2], "time": [1, None]}))
    with pytest.raises(ValueError, match="row 0, and a forecast needs a subject"):
        read_schedule(history, pd.DataFrame({"id": [None, 2], "time": [1, 1]}))
    changed = read_schedule(history, pd.DataFrame({"id": [1], "time": [1], "age": [11]}))
    with pytest.raises(ValueError, match="'age' varies within subject 1"):
        changed.history.trait("age")
