"""One study, saved in the ways that people and spreadsheets save it."""

import gzip
import re

import pandas as pd
import pytest

from bayesfda.reading import read

CLEAN = """id,time,value,age,arm
007,0,1234.5,50.5,none
007,0.5,-2.25,50.5,none
12,0,3,61,drug
12,1.5,,61,drug
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("id,time,value,age", " ID, Time ,VALUE ,Age"),
    "title": 'Value by time, draft\n"Exported\n2024"\n\n' + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n12,0", "\n\n  \n,,,,\n12,0") + ",,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    **{f"missing as {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", ".", "n/a", "#N/A")},
}


def assert_is_the_study(visits):
    assert visits.ids.tolist() == ["007", "12"]
    assert visits.time.tolist() == [0, 0.5, 0]
    assert visits.value.tolist() == [1234.5, -2.25, 3]
    assert visits.trait("age").tolist() == [50.5, 61]
    assert visits.trait("arm").tolist() == ["none", "drug"]
    assert visits.left_out["a missing value"] == 1


@pytest.fixture
def saved(tmp_path):
    def write(content, name="study.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def frame(saved):
    return pd.read_csv(saved(CLEAN), dtype={"id": str})


@pytest.mark.parametrize("way", SAVED)
def test_a_text_file_gives_the_clean_result(saved, way):
    visits = read(saved(SAVED[way]))
    assert_is_the_study(visits)
    assert len(visits.left_out) == 1


def test_other_formats(saved, frame, tmp_path):
    assert_is_the_study(read(saved(gzip.compress(CLEAN.encode()), "study.csv.gz")))
    assert_is_the_study(read(saved(CLEAN.encode("utf-16")), encoding="utf-16"))
    frame.set_index("id").to_parquet(tmp_path / "study.parquet")
    assert_is_the_study(read(tmp_path / "study.parquet"))


def test_a_workbook_gives_the_sheet_that_has_the_columns(frame, tmp_path):
    path = tmp_path / "study.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["See next sheet"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="a", startrow=2, startcol=1, index=False)
    assert_is_the_study(read(path))
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        frame.assign(value=[1, "<0.5", 2, 3]).to_excel(book, sheet_name="b")
    with pytest.raises(ValueError, match=r"\['a', 'b'\].*sheet="):
        read(path)
    with pytest.raises(ValueError, match=r"'<0\.5' in row 3"):
        read(path, sheet="b")


def test_a_wide_file(saved):
    text = "ID;age;arm;0;0,5\n007;50,5;none;1234,5;-2,25\n12;61;drug;3;\n"
    assert_is_the_study(read(saved(text), wide=True))


def test_plain_whole_numbers_are_numeric_ids(saved):
    assert read(saved("id,time,value\n10,0,1\n9.0,0,1\nNA,0,1\n")).ids.tolist() == [9, 10]
    assert read(saved("id,time,value\n1.10,0,1\n1.1,0,1\n")).ids.tolist() == ["1.1", "1.10"]


def test_a_total_and_a_note_are_left_out_and_counted(saved):
    visits = read(saved(CLEAN + "Total,2,1235.25,223,\n\nSource: the clinic\n"))
    assert_is_the_study(visits)
    assert visits.left_out["a total or a note below the table"] == 2


def test_a_doubtful_mark_is_settled_by_other_columns_or_by_the_user(saved):
    assert read(saved("id;time;value\n1;0,5;1.234\n")).value.tolist() == [1234]
    assert read(saved("id;time;value\n1;0.5;1.234\n")).value.tolist() == [1.234]
    path = saved("id;time;value\n1;1;1.234\n")
    with pytest.raises(ValueError, match="decimals or thousands"):
        read(path)
    assert read(path, decimal=",").value.tolist() == [1234]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("A title\n\n" + CLEAN.replace("\n12,0,3", "\n\n12,0,<0.5"), "a.csv", "'<0.5' in line 7"),
        (CLEAN.replace("-2.25", "#DIV/0!"), "a.csv", "'#DIV/0!' in line 3"),
        (CLEAN.replace("-2.25", "-2,25"), "a.csv", "Line 3 of a.csv has more cells"),
        (CLEAN + "1,0,1,1,a\n" * 200 + "1,0,1,5,1,a\n", "a.csv", "line 206"),
        (CLEAN.replace("-2.25", '"2'), "a.csv", "stray quote"),
        (CLEAN.replace("id,", "patient,"), "a.csv", "no column 'id'.*'patient', 'time'"),
        (CLEAN.replace("drug", "é").encode("cp1252"), "a.csv", "not utf-8 text.*encoding="),
        ("", "a.csv", "is empty"),
        (CLEAN, "a.xlsx", "not an .xlsx file"),
        (CLEAN, "a.parquet", "not Parquet"),
        (CLEAN, "a.sav", "Save it as"),
    ],
    ids=lambda part: str(part)[-20:],
)
def test_a_faulty_file_gets_a_message_with_the_cause(saved, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content, name))


def test_a_file_with_only_a_header_is_an_empty_history(saved):
    assert read(saved("id,time,value\n")).n_subjects == 0


@pytest.mark.parametrize("rows", ["1,0,1,2\n\n2,0,1,3\n", "1,0,1,2.0\n1,1,1,\n2,0,1,3.0\n"])
def test_a_code_stays_a_whole_number_so_that_its_levels_keep_their_names(tmp_path, rows):
    (tmp_path / "study.csv").write_text(f"id,time,value,site\n{rows}")
    assert read(tmp_path / "study.csv").trait("site").astype(str).tolist() == ["2", "3"]
