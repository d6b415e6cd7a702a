import bz2
import csv
import gzip
import io
import json
import random
import sys
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data import parts, unpacking
from recsys.data.reading import read_ratings
from recsys.data.values import THUMB_DOWN, THUMB_UP
from recsys.errors import BadData, MissingInput
from recsys.settings.files import FileSettings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

HEADER = "userId,movieId,rating,timestamp\n"
BODY = "1,10,4.5,1710411630\n2,200,3,1704182400\n1,3000,,\n"
CLEAN = HEADER + BODY
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
NAMES = ["user_id", "item_id", "rating", "rated_at"]
ROWS = [
    (1, 10, 4.5, datetime(2024, 3, 14, 10, 20, 30, tzinfo=UTC)),
    (2, 200, 3.0, datetime(2024, 1, 2, 8, tzinfo=UTC)),
    (1, 3000, None, None),
]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record, default=str) + "\n" for record in RECORDS)
SHEET = [NAMES, *[[*row[:3], row[3] and row[3].replace(tzinfo=None)] for row in ROWS]]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def parquet(table):
    pq.write_table(table, content := io.BytesIO(), compression="zstd", store_schema=False)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def each_line(change, content=CLEAN):
    return "".join(change(line) + "\n" for line in content.splitlines())


SAVED = {
    "clean": CLEAN,
    "no final line end": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "pipes": CLEAN.replace(",", "|"),
    "colons": BODY.replace(",", "::"),
    "padded": CLEAN.replace(",", " , "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted and padded": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda line: line + ","),
    "trailing separators below the header": HEADER + each_line(lambda line: line + ",", BODY),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "a title": "Ratings, by user\n\n" + SEMICOLONS,
    "export details": "Exported,2024-05-01,,\nRows,3,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "two files joined": CLEAN.replace("\n2,", "\n" + HEADER + "2,"),
    "capitals": "USER_ID,ITEM_ID,RATING,RATED_AT\n" + BODY,
    "words": "Customer ID,Product,Rating (1-5),Review date\n" + BODY,
    "reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "a review column": each_line(lambda line: line + ',"so, ""good"""'),
    "reviews of two lines": HEADER[:-1] + ",text\n" + BODY.replace("\n", ',"a\n1,2,3,4"\n'),
    "no header": BODY,
    "no header, decimal commas": SEMICOLONS.split("\n", 1)[1],
    "ids as floats": HEADER + "1.0,10.0,4.5,1710411630.0\n2.0,200.0,3,1704182400\n1.0,3000.0,NA,",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "gzip in two members": b"".join(gzip.compress(s.encode(), mtime=0) for s in (HEADER, BODY)),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"r.csv": CLEAN, "__MACOSX/._r.csv": "x"}),
    "Parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "JSON Lines": JSON_LINES,
    "a JSON array": json.dumps(RECORDS, default=str),
    "an indented JSON array": json.dumps(RECORDS, default=str, indent=2),
    "nested JSON": "".join(json.dumps({"review": r}, default=str) + "\n" for r in RECORDS),
    "doubled tabs": CLEAN.replace(",", "\t\t"),
    "typed names": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "JSON Lines in UTF-16": JSON_LINES.encode("utf-16"),
    "JSON Lines without nulls": JSON_LINES.replace(', "rating": null, "rated_at": null', ""),
    "Excel": workbook(notes=[["About"]], ratings=[["Our ratings"], [], *SHEET]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_in_any_ordinary_way_gives_the_same_table(ratings_of, way):
    ratings = ratings_of(SAVED[way])
    assert ratings.to_pylist() == RECORDS
    assert ratings.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.timestamp("us", "UTC")]


@pytest.mark.parametrize("way", ["clean", "gzip", "Parquet"])
def test_a_dash_reads_standard_input(monkeypatch, way):
    content = SAVED[way].encode() if way == "clean" else SAVED[way]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read_ratings(Path("-"), FileSettings()).rows.to_pylist() == RECORDS


def test_ratings_and_times_are_optional(ratings_of):
    assert ratings_of("user item\n1   2\n").to_pylist() == [
        {"user_id": 1, "item_id": 2, "rating": None, "rated_at": None}
    ]


def test_without_a_header_a_time_is_not_taken_for_a_rating(ratings_of):
    for time in ("1710411630", "2024-03-14 10:20:30"):
        assert ratings_of(f"1,10,{time}\n").to_pylist() == [RECORDS[0] | {"rating": None}]
        assert ratings_of(f"1,10,{time},4.5\n").to_pylist() == RECORDS[:1]


def test_settings_choose_columns_by_name_or_position_or_ignore_them(ratings_of):
    chosen = {"user_column": "kunde", "item_column": 1, "rating_column": "Note", "time_column": ""}
    assert ratings_of("Film Nr;Kunde;Note;date\n7;8;2;x\n", **chosen).to_pylist() == [
        {"user_id": 8, "item_id": 7, "rating": 2.0, "rated_at": None}
    ]


def test_positions_in_json_follow_the_order_of_its_keys(ratings_of):
    ratings = ratings_of('{"a": 1, "b": "x"}\n', user_column=1, item_column=2)
    assert (ratings["user_id"][0].as_py(), ratings["item_id"][0].as_py()) == (1, "x")


def test_the_one_other_id_is_the_item_unless_it_is_the_rows_own(ratings_of):
    assert ratings_of("userID,artistID\n1,7\n")["item_id"].to_pylist() == [7]
    with pytest.raises(BadData, match=r"files\.item_column"):
        ratings_of("user_id,order_id,Artikel\n1,7,8\n")


def test_an_id_column_is_preferred_to_a_name(ratings_of):
    ratings = ratings_of("username,user_id,title,movie_id,avg_rating\nann,1,Up,2,4.1\n")
    assert ratings.to_pylist() == [{"user_id": 1, "item_id": 2, "rating": None, "rated_at": None}]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["NA", "null", "None", "nan"],
        ["1e3", "1000"],
        ["0x10", "+7", "-0"],
        ["1.0", "1"],
        ["a b", 'say "hi"', "o'neil", "a,b"],
        [str(2**63), "1"],
        [2**31 + 1, 2**53 + 1, -5, 0],
    ],
)
def test_ids_come_back_as_they_went_in(ratings_of, ids):
    csv.writer(content := io.StringIO()).writerows([("user", "item"), *((id, id) for id in ids)])
    assert ratings_of(content.getvalue())["user_id"].to_pylist() == ids
    lines = "\n".join(json.dumps({"user": id, "item": id}) for id in ids)
    assert ratings_of(lines)["item_id"].to_pylist() == ids


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "a header but no rows"),
        (CLEAN + "\n5,6,five,\n", 'line 6: rating "five" is not a number'),
        (CLEAN + "5,6,inf,\n", 'line 5: rating "inf"'),
        (HEADER + "5,,4,\n,6,4,\n", 'every row lacks an id in "userId", "movieId"'),
        (CLEAN + "5,,4,\n5,6,x,\n", 'line 6: rating "x"'),
        (CLEAN + "5,6", 'line 5: "5,6" has 2 of 4 fields'),
        (CLEAN + "5,6,4,5,\n", "line 5: .* has 5 of 4 fields"),
        (HEADER + "5,6,4,5,1710411630\n", "line 2: .* has 5 of 4 fields"),
        (BODY.replace(",", "::") + "1:2:3::4::5\n", "line 4: .* has 3 of 4 fields"),
        ('user,item,text\n1,2,"open\n3,4,x\n', "line 2: .* files.quoted"),
        ('user,item,rating,text\n1,2,3,"a\nb"\n3,4,x,\n', 'line 4: rating "x"'),
        (CLEAN + '5,6,"1,234",\n', "files.decimal"),
        (CLEAN + "1.23457E+11,6,1,\n", "line 5: user id .* rounded by a spreadsheet"),
        (CLEAN.replace("3000", '"3,000"'), "line 4: item id .* thousands separator"),
        (CLEAN + "x" * 256 + ",6,1,\n", "over 255 characters"),
        (CLEAN + "a\0,6,1,\n", r'"a\\x00" holds'),
        ("kunde,artikel\n1,2\n", "no user id .*kunde.* files.user_column"),
        ("0,1,2\n5,6,4\n", "files.header=false"),
        ("| user | item |\n|---|---|\n| 1 | 2 |\n", "line 2: .* ruled line"),
        ("a," * 20_000, "over 20,000 columns"),
        ("ann,up\nbob,cars\n", "files.header=false"),
        ("user_id,item_id,product_id\n1,2,3\n", "item_id.*product_id.* files.item_column"),
        (JSON_LINES + '{"user_id": 1,\n', "line 4: .* not a JSON object"),
        ('[\n{"user": 1, "item": 2},\n3]', 'line 3: "3]" is not a JSON object'),
        (SAVED["gzip"][:-12], "damaged"),
        (SAVED["Parquet"][:-12], "damaged"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 2 files"),
        (workbook(a=SHEET, b=SHEET), "files.sheet"),
        (workbook(a=[*SHEET, [4, 5, "#DIV/0!"]]), 'sheet "a" row 5: rating "#DIV/0!"'),
        (workbook(a=[*SHEET, [1.2345678901234567e18, 5]]), "rounded by a spreadsheet"),
        (b"\xd0\xcf\x11\xe0....", "old or password-protected Excel"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_place_and_the_cause(ratings_of, content, message):
    with pytest.raises(BadData, match=rf"given\.csv.*{message}"):
        ratings_of(content)


def test_settings_settle_what_a_file_leaves_open(ratings_of):
    commas = 'user,item,rating\n1,2,"1,234"\n'
    assert ratings_of(commas, decimal=",")["rating"].to_pylist() == [1.234]
    assert ratings_of(commas, decimal=".")["rating"].to_pylist() == [1234]
    assert ratings_of("ann,up\n", header=False)["item_id"].to_pylist() == ["up"]
    assert ratings_of('user\titem\n1\t"a" b\n', quoted=False)["item_id"].to_pylist() == ['"a" b']
    assert ratings_of("1^2\n", separator="^")["item_id"].to_pylist() == [2]
    assert len(ratings_of(workbook(a=SHEET, b=SHEET[:2]), sheet="b")) == 1


def test_booleans_and_words_are_thumbs(ratings_of):
    ratings = ratings_of("user,item,liked\n1,1,TRUE\n1,2,false\n1,3,up\n1,4,down\n")
    assert ratings["rating"].to_pylist() == [THUMB_UP, THUMB_DOWN] * 2


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MissingInput, match=r"nothing\.csv"):
        read_ratings(tmp_path / "nothing.csv", FileSettings())


def test_what_a_late_block_holds_counts_for_the_whole_file(ratings_of):
    early = HEADER + "7,8,4.5,1710411630\n" * 120_000
    ratings = ratings_of(early + "007,é,5,2024-01-02\n")
    assert ratings["user_id"].unique().to_pylist() == ["7", "007"]
    assert ratings["item_id"].unique().to_pylist() == ["8", "é"]
    assert ratings["rated_at"].unique().to_pylist() == [ROWS[0][3], ROWS[1][3].replace(hour=0)]
    assert ratings_of((early + "1,Amélie,5,\n").encode("cp1252"))["item_id"][-1].as_py() == "Amélie"
    with pytest.raises(BadData, match='line 120002: rating "five"'):
        ratings_of(early + "1,2,five,\n" + BODY)


def test_text_ids_that_are_coded_in_several_batches_stay_apart(ratings_of, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK", 30)
    monkeypatch.setattr(parts, "PARTS_AT_ONCE", 3)
    users = [str(n) if n < 20 else f"u{n * n % 17}" for n in range(200)]
    content = "user,item\n" + "".join(f"{user},1\n" for user in users)
    assert ratings_of(content)["user_id"].to_pylist() == users
    assert ratings_of(f"{content},1\nu1,1\n")["user_id"].to_pylist() == [*users, "u1"]
    with pytest.raises(BadData, match="line 202: user id"):
        ratings_of(f"{content}#N/A,1\nu1,1\n")


def test_a_key_that_comes_late_in_json_is_read(ratings_of, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK", 50)
    ratings = ratings_of('{"user": 1, "item": 2}\n' * 9 + '{"user": 1, "item": 3, "stars": 2}')
    assert ratings["rating"].to_pylist() == [None] * 9 + [2]


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Misérables, Les (1995)", "latin-1"),
        ("Брат и сестра", "cp1251"),
        ("千と千尋の神隠し", "cp932"),
        ("Człowiek z żelaza", "utf-16"),
        ("Człowiek z żelaza", "cp1250"),
        ("Ostře sledované vlaky, Hoří", "cp1250"),
    ],
)
def test_a_title_is_intact_in_the_usual_encodings(items_of, title, encoding):
    items = items_of(f'movieId,title\n1,"{title}"\n'.encode(encoding))
    assert items["title"].to_pylist() == [title]


def test_a_western_catalogue_keeps_its_rare_letters(items_of):
    titles = ["Señor – “8½”", "Alien³ (1992)", "La vita è bella", "Léon", "Cité des enfants, La"]
    titles += [f"The Long Way Home, Part {n}" for n in range(200)]
    content = "movieId,title\n" + "".join(f'{n},"{title}"\n' for n, title in enumerate(titles))
    assert items_of(content.encode("cp1252"))["title"].to_pylist() == titles


def test_a_file_that_leaves_its_encoding_far_down_is_refused_at_that_line(items_of, monkeypatch):
    monkeypatch.setattr(unpacking, "ENCODING_BYTES", 100)
    content = "id,title\n1,Amélie\n".encode() + b"5,Plain\n" * 50 + "2,Léon\n".encode("cp1252")
    with pytest.raises(BadData, match=r"line 53 .*files\.encoding"):
        items_of(content)


@pytest.mark.parametrize(
    "content",
    [
        '"id";"title"\n"1";"The \\"Quiet\\" Year"\n"2";"\\"Slim\\" Jim"\n',
        'id\ttitle\n1\tThe "Quiet" Year\n2\t"Slim" Jim\n',
    ],
)
def test_quotes_may_follow_a_backslash_or_stand_bare_between_tabs(items_of, content):
    assert items_of(content)["title"].to_pylist() == ['The "Quiet" Year', '"Slim" Jim']


def test_a_formula_with_no_saved_value_is_refused(ratings_of):
    with pytest.raises(BadData, match=r"row 5: rating .* formula with no saved value"):
        ratings_of(workbook(a=[*SHEET, [4, 5, "=1+1"]]))


def test_json_keeps_the_zone_of_a_time_and_the_digits_of_an_id(ratings_of):
    rows = [{"user": 1, "item": 2}, {"user": 2**64 + 1, "item": 2, "date": "2024-01-02T09:00+01"}]
    for order in (rows, rows[::-1], rows[1:]):
        ratings = ratings_of("\n".join(map(json.dumps, order)), time_zone="Asia/Tokyo")
        assert ratings["rated_at"].drop_null().to_pylist() == [ROWS[1][3]]
        assert str(2**64 + 1) in ratings["user_id"].to_pylist()


def test_spaces_belong_to_an_id_only_within_quotes(ratings_of):
    rows = '" a ",\ta ,"4 ","x, "" y"\n"a"," 7",3,\n'
    for content in (rows, rows.replace(',"', ', "') + '"","","",""\n'):
        ratings = ratings_of("user,item,rating,text\n" + content)
        assert [tuple(r.values())[:3] for r in ratings.to_pylist()] == [
            (" a ", "a", 4),
            ("a", " 7", 3),
        ]
    assert ratings_of('{"user": " a ", "item": 7}')["user_id"].to_pylist() == [" a "]


@pytest.mark.parametrize(
    "header", ["user,item,date,time\n", "user,item,Order date,Order time\n", ""]
)
def test_a_date_and_a_time_of_day_in_two_columns_make_one_time(ratings_of, header):
    rows = (
        "1,1,14.03.2024,11:20:30\n1,2,31.03.2024,1:05 PM\n1,3,31.03.2024,12:30 am\n1,4,1.4.2024,\n"
    )
    ratings = ratings_of(header + rows, time_zone="Europe/Berlin")
    assert [f"{time:%d %H:%M:%S}" for time in ratings["rated_at"].to_pylist()] == [
        *("14 10:20:30", "31 11:05:00", "30 23:30:00", "31 22:00:00")
    ]
    with pytest.raises(BadData, match=r"25:00.* not a time of day"):
        ratings_of(header + rows + "1,5,14.03.2024,25:00\n")


def test_a_time_column_that_is_no_clock_leaves_the_dates_alone(ratings_of):
    for header, row in (("date", "2024-01-02T08:00,3:45"), ("timestamp", "1704182400,95")):
        ratings = ratings_of(f"user,item,{header},time\n1,1,{row}\n")
        assert ratings["rated_at"].to_pylist() == [ROWS[1][3]]


def test_a_setting_names_any_other_encoding(items_of):
    content = "id,title\n1,Up\n2,Człowiek\n".encode("cp1250")
    assert items_of(content, encoding="cp1250")["title"][1].as_py() == "Człowiek"
    with pytest.raises(BadData, match=r"line 3 .*files\.encoding"):
        items_of(content, encoding="utf-8")


def test_input_past_a_limit_is_refused(ratings_of):
    with pytest.raises(BadData, match="line 5 is over 1,000,000 characters"):
        ratings_of(CLEAN + "x" * 3_000_000)
    for content in (CLEAN * 50, gzip.compress(CLEAN.encode() * 50), zipped({"r": CLEAN * 50})):
        with pytest.raises(BadData, match=r"files\.max_gigabytes"):
            ratings_of(content, max_gigabytes=1e-6)


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(ratings_of):
    one_long_id = pa.DictionaryArray.from_arrays([0] * 200, ["x" * 500_000])
    for content in (
        gzip.compress(b"1,1\n" * 250_000) * 200,
        parquet(pa.table({"user": one_long_id, "item": range(200)})),
    ):
        with pytest.raises(BadData, match="200 times its size"):
            ratings_of(content)


_words = st.text("ab7 ,;|\t\"'é:", min_size=1, max_size=6).map(lambda word: f"x{word}x")


@seeded
@given(
    rows=st.lists(
        st.tuples(_words, st.integers(-(2**63), 2**63 - 1), st.floats(0, 100), st.text('a,"\n')),
        min_size=1,
        max_size=20,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    block=st.integers(40, 400),
)
def test_whatever_a_csv_writer_wrote_is_read_back(ratings_of, rows, separator, quoting, block):
    writer = csv.writer(content := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("user", "item", "rating", "text"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpacking, "BLOCK", block)
        ratings = ratings_of(content.getvalue())
    assert [tuple(row.values())[:3] for row in ratings.to_pylist()] == [row[:3] for row in rows]


def is_read_or_refused(read, content):
    try:
        table = read(content)
    except BadData as error:
        return str(error).isprintable() and len(str(error)) < 2000
    table.validate(full=True)
    return len(table.to_pylist()) > 0 and table["item_id"].null_count == 0


@seeded
@given(st.binary(max_size=200) | st.text('01a,;:"\n .-/{', max_size=60).map(str.encode))
def test_random_bytes_are_read_or_refused_in_one_line(ratings_of, items_of, content):
    assert is_read_or_refused(ratings_of, content)
    assert is_read_or_refused(ratings_of, HEADER.encode() + content)
    assert is_read_or_refused(items_of, content)


@pytest.mark.parametrize("way", SAVED)
def test_a_damaged_file_is_read_or_refused_in_one_line(ratings_of, way):
    chance = random.Random(way)
    for _ in range(10):
        content = bytearray(SAVED[way].encode() if isinstance(SAVED[way], str) else SAVED[way])
        at = chance.randrange(len(content))
        content[at : at + chance.choice([0, 1, 1, 9, 10**6])] = chance.randbytes(
            chance.randrange(3)
        )
        assert is_read_or_refused(ratings_of, bytes(content))


def test_without_a_header_a_date_of_eight_digits_is_no_rating(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("1,2,20240314\n1,3,20240315\n")
    ratings = read_ratings(path, FileSettings()).rows
    assert ratings["rating"].to_pylist() == [None, None]
    assert [f"{time:%F}" for time in ratings["rated_at"].to_pylist()] == [
        "2024-03-14",
        "2024-03-15",
    ]


def test_a_databases_null_does_not_become_one_user_for_all_guests(tmp_path):
    path = tmp_path / "orders.tsv"
    path.write_text("user\titem\n1\t2\n\\N\t3\n")
    read = read_ratings(path, FileSettings())
    assert (read.rows["user_id"].to_pylist(), read.skipped) == ([1], 1)


def test_parquet_ids_are_those_in_its_rows_whatever_else_its_dictionary_holds(tmp_path):
    users = pd.Categorical(["2", "1", "2"], categories=["1", "2", "unused"])
    pd.DataFrame({"userId": users, "movieId": ["007", "7", "x"]}).to_parquet(tmp_path / "r.parquet")
    ratings = read_ratings(tmp_path / "r.parquet", FileSettings()).rows
    assert ratings["user_id"].to_pylist() == [2, 1, 2]
    assert ratings["item_id"].to_pylist() == ["007", "7", "x"]
