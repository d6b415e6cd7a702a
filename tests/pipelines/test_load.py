import random
import uuid
from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from tests.sites import sqlite_only

HEADER = "user,item,rating,time\n"
JANUARY, MARCH = "2024-01-01", "2024-03-01"
CLEAN = HEADER + f"1,10,5,{JANUARY}\n1,200,3,{MARCH}\n2,3000,4,\n"
MOVIES = 'movieId,title,genres\n10,"President, The (1995)",Drama|Comedy\n200,Untitled,\n'


def ratings(site):
    return sorted(site.sql("SELECT user_id, item_id, rating FROM ratings"))


def everything(site):
    tables = ("ratings", "items", "item_categories", "recsys_state", "change_queue")
    return [site.sql(f"SELECT * FROM {table} ORDER BY 1") for table in tables]


def test_a_load_says_what_it_did_and_a_second_changes_nothing(site):
    files = (
        "--ratings",
        site.file("r.csv", CLEAN + "1,10,,\n"),
        "--items",
        site.file("m.csv", MOVIES),
    )
    assert site.run("load", *files).stdout.splitlines() == [
        f"{files[1]}:",
        '  The user id is "user": 2 distinct, such as "1".',
        '  The item id is "item": 3 distinct, such as "10".',
        '  The rating is "rating": 3 distinct, such as "5".',
        '  The time is "time": 2 distinct, such as "2024-01-01 00:00 UTC".',
        f"{files[3]}:",
        '  The item id is "movieId": 2 distinct, such as "10".',
        '  The title is "title": 2 distinct, such as "President, The (1995)".',
        '  The categories are "genres": 2 distinct, such as "Drama".',
        "Ratings: 3 added, 0 changed, 0 unchanged.",
        "Items: 2 added, 0 changed, 0 unchanged.",
        "Duplicates resolved: 1.",
        "Rated items in the catalogue: 2 of 3.",
        "Scale, provisional while ratings are few: ratings go up to 5, and a like is 4 or more.",
    ]
    before = everything(site)
    films = [(10, "President, The (1995)", 1995), (200, "Untitled", None)]
    assert before[1] == [(*film, *[None] * 5) for film in films]
    assert "Ratings: 0 added, 0 changed, 3 unchanged." in site.run("load", *files).stdout
    assert everything(site) == before


def test_of_two_rows_for_a_pair_the_same_one_wins_in_one_file_or_two(site):
    cases = [  # first, second, and the rating that counts
        (f"5,{JANUARY}", f"1,{MARCH}", 1),
        (f"1,{MARCH}", f"5,{JANUARY}", 1),
        (f"1,{JANUARY}", f",{MARCH}", 1),
        (f",{MARCH}", f"1,{JANUARY}", 1),
        (f"5,{MARCH}", f"2,{MARCH}", 2),
        (f"5,{MARCH}", "2,", 2),
        ("5,", f"2,{JANUARY}", 2),
    ]
    first = "".join(f"1,{n},{a}\n2,{n},{a}\n2,{n},{b}\n" for n, (a, b, _) in enumerate(cases))
    site.load(HEADER + first)
    site.load(HEADER + "".join(f"1,{n},{b}\n" for n, (_, b, _) in enumerate(cases)))
    assert ratings(site) == [(user, n, case[2]) for user in (1, 2) for n, case in enumerate(cases)]


PAIRS = st.dictionaries(
    st.tuples(st.integers(1, 3), st.integers(1, 3)),
    st.tuples(st.sampled_from([None, 1.0, 4.5]), st.sampled_from([None, JANUARY, MARCH])),
    min_size=1,
)


@pytest.mark.parametrize("spell", [int, "id {}".format])
@pytest.mark.parametrize("much", [0, 99], ids=["in the database", "in memory"])
def test_a_load_writes_just_what_differs_wherever_it_compares(site, spell, much, monkeypatch):
    monkeypatch.setattr("recsys.pipelines.intake.transaction.MUCH", much)
    stored = {}

    def wins(new, old):
        older = None not in (new[1], old[1]) and new[1] < old[1]
        return not older if (new[0] is None) == (old[0] is None) else old[0] is None

    @settings(max_examples=25)
    @given(PAIRS, st.booleans())
    def check(rows, replace):
        rows = {(spell(user), spell(item)): facts for (user, item), facts in rows.items()}
        frame = pd.DataFrame([p + f for p, f in rows.items()], columns=HEADER.split()[0].split(","))
        tally = recsys.load(site.settings(scale=5), ratings=frame, replace=replace).ratings
        added, gone = rows.keys() - stored, stored.keys() - rows if replace else set()
        taken = {p for p in rows.keys() - added if replace or wins(rows[p], stored[p])}
        changed = {pair for pair in taken if rows[pair] != stored[pair]}
        assert (tally.added, tally.changed, tally.deleted) == (len(added), len(changed), len(gone))
        stored.update({pair: rows[pair] for pair in added | changed})
        for pair in gone:
            del stored[pair]
        found = site.sql("SELECT * FROM ratings")
        assert {(u, i): (r, at and str(at)[:10]) for u, i, r, at in found} == stored

    check()


@pytest.mark.parametrize(
    ("id_type", "ids"),
    [
        ("bigint", [10, 2**31 + 1, 2**53 + 1, -4]),
        ("text", ["007", "7", "NA", "a b", " a b ", 'say "hi"', "o'neil", "1e3", "é", "a\\N"]),
        ("uuid", [str(uuid.UUID(int=n * 10**30)) for n in range(3)]),
    ],
)
def test_ids_come_back_as_they_went_in(site, id_type, ids):
    quoted = ['"' + str(id).replace('"', '""') + '"' for id in ids]
    content = "user,item\n" + "".join(f"{id},{id}\n" for id in quoted)
    site.load(content)
    assert site.load(content)["ratings"]["unchanged"] == len(ids)
    assert site.sql("SELECT user_id_type, item_id_type FROM recsys_state") == [(id_type, id_type)]
    found = [id for pair in site.sql("SELECT user_id, item_id FROM ratings") for id in pair]
    assert sorted(str(id) if id_type == "uuid" else id for id in found) == sorted(2 * ids)


def test_two_spellings_of_a_uuid_are_one_user_who_can_be_forgotten(site):
    user = "0a1b2c3d-0000-4000-8000-00000000000f"
    content = f"user,item\n{user},a\n{user.upper()},a\n"
    assert site.load(content, None, "--set=user_id_type=uuid")["duplicates"] == 1
    site.run("forget", user)
    assert site.load(content)["forgotten"] == 1


def test_an_id_that_does_not_fit_is_refused_with_the_way_out(site):
    site.load(CLEAN, None, "--set=user_id_type=integer")
    for row, way in (("1,007", "item_id_type=text"), (f"{2**31},1", "user_id_type=bigint")):
        file = site.file("more.csv", f"user,item\n{row}\n")
        assert way in site.refuses("load", "--ratings", file, code=65)
    assert len(ratings(site)) == 3


@pytest.mark.parametrize(
    "files",
    [
        {"u.data": "1\t7\t5\t1704067200\n", "u.item": "7|Misérables (1995)|||" + "|0" * 18 + "|1"},
        {"ratings.dat": "1::7::5::1704067200\n", "movies.dat": "7::Misérables (1995)::Western\n"},
        {
            "ratings.csv": "userId,movieId,rating,timestamp\n1,7,5.0,1704067200\n",
            "movies.csv": "movieId,title,genres\n7,Misérables (1995),Western\n",
        },
    ],
    ids=["100k", "1m", "latest"],
)
def test_a_movielens_folder_of_any_edition_gives_the_same_tables(site, files):
    (folder := site.folder / "ml").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8" if name.endswith(".csv") else "latin-1")
    site.run("load", folder)
    joined = "ratings JOIN items USING (item_id) JOIN item_categories USING (item_id)"
    ((*row, time),) = site.sql(f"SELECT rating, title, year, category, rated_at FROM {joined}")
    assert row == [5, "Misérables (1995)", 1995, "Western"]
    assert datetime.fromisoformat(str(time)) == datetime(2024, 1, 1, tzinfo=UTC)


def test_bad_input_changes_nothing(site):
    bad = site.file("bad.csv", CLEAN + "3,10,five,\n")
    line = site.refuses("load", "--ratings", bad, code=65)
    assert 'bad.csv line 5: rating "five"' in line
    assert line.endswith("Nothing was loaded.")
    site.refuses("runs", code=5)
    site.load(CLEAN, MOVIES)
    before = everything(site)
    good, misfit = site.file("r.csv", HEADER + "9,10,1,\n"), site.file("m.csv", "id,title\nx,X\n")
    site.refuses("load", "--replace", "--ratings", good, "--items", misfit, code=65)
    site.refuses("load", "--replace", "--ratings", site.file("empty.csv", HEADER), code=65)
    site.refuses("load", "--ratings", "absent.csv", code=66)
    site.refuses("load", code=78)
    assert everything(site) == before


def test_a_damaged_file_is_loaded_whole_or_not_at_all(site):
    site.load(CLEAN)
    chance, outcomes = random.Random(0), set()
    for _ in range(10):
        before, content = everything(site), bytearray(CLEAN.encode())
        at = chance.randrange(len(content))
        content[at : at + 1] = chance.choice([b"9", b"", b"\n", chance.randbytes(2)])
        (site.folder / "r.csv").write_bytes(content)
        try:
            loaded = recsys.load(site.settings(), ratings="r.csv", replace=True).ratings
            assert len(ratings(site)) == loaded.added + loaded.changed + loaded.unchanged
            outcomes.add("loaded")
        except recsys.RecsysError:
            assert everything(site) == before
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}


def test_a_dry_run_says_the_same_and_writes_nothing(site):
    said = site.load(CLEAN, MOVIES, "--dry-run")
    site.refuses("runs", code=5)
    assert not (site.folder / "recsys.db").exists()
    assert site.load(CLEAN, MOVIES) == said | {"dry_run": False}
    before, other = everything(site), HEADER + f"1,10,2,{MARCH}\n5,5,5,\n"
    said = site.load(other, None, "--dry-run", "--replace")
    assert everything(site) == before
    assert site.load(other, None, "--replace") == said | {"dry_run": False}


def test_replace_makes_only_the_given_table_equal_to_its_file(site):
    site.load(CLEAN, MOVIES)
    tally = site.load(HEADER + f"1,200,1,{JANUARY}\n", None, "--replace")["ratings"]
    assert tally == {"added": 0, "changed": 1, "unchanged": 0, "deleted": 2}
    assert site.one("SELECT count(*) FROM items") == 2
    site.run("load", "--replace", "--items", site.file("m.csv", "id,title,genres\n200,New,War\n"))
    assert site.sql("SELECT * FROM item_categories") == [(200, "War")]
    assert (site.column("SELECT title FROM items"), ratings(site)) == (["New"], [(1, 200, 1)])


def test_items_alone_change_only_the_items_and_columns_that_they_hold(site):
    site.load(CLEAN, MOVIES)
    site.run("load", "--items", site.file("m.csv", "id,genres\n200,War\n"))
    assert sorted(site.column("SELECT category FROM item_categories")) == ["Comedy", "Drama", "War"]
    assert site.one("SELECT title FROM items WHERE item_id = 200") == "Untitled"


def test_the_first_ratings_settle_the_scale_and_only_a_setting_moves_it(site):
    assert site.load("user,item\n1,1\n")["scale"] is None
    stars = HEADER + "".join(f"2,{n},{n % 5 + 1},\n" for n in range(20))
    assert site.load(stars)["scale"] == {"top": 5, "like_threshold": 4}
    assert site.load(HEADER + "3,1,1,\n3,2,1,\n")["scale"]["top"] == 5
    assert site.load(HEADER + "4,1,45,\n")["scale"]["top"] == 5
    tens = site.file("tens.csv", HEADER + "".join(f"5,{n},{n},\n" for n in range(1, 11)))
    assert "setting scale" in site.refuses("load", "--ratings", tens, code=65)
    assert site.json("load", "--ratings", tens, "--set=scale=10")["scale"]["like_threshold"] == 8
    assert sorted(site.column("SELECT item_id FROM likes WHERE user_id = 5")) == [8, 9, 10]


@sqlite_only
def test_counts_ask_for_the_scale(site):
    plays = HEADER + "".join(f"1,{n},{1 + 3000 // (n + 1) ** 2},\n" for n in range(40))
    assert "scale=1" in site.refuses("load", "--ratings", site.file("p.csv", plays), code=65)


def test_a_forgotten_user_is_left_out_of_every_load(site):
    site.load(CLEAN)
    site.run("forget", 1)
    assert site.load(CLEAN)["forgotten"] == site.load(CLEAN, None, "--replace")["forgotten"] == 2
    assert ratings(site) == [(2, 3000, 4)]


def test_a_frame_loads_as_a_file_does(site):
    recsys.load(site.settings(), ratings=pd.read_csv(site.file("r.csv", CLEAN)))
    assert site.load(CLEAN)["ratings"]["unchanged"] == 3


def test_thumbs_that_join_stars_stay_likes_and_dislikes(site):
    site.load("userId,movieId,rating\n1,1,5\n1,2,3\n2,1,4\n")
    site.load("userId,movieId,rating\n3,1,yes\n3,2,no\n")
    assert site.sql("SELECT item_id, rating FROM ratings WHERE user_id = 3 ORDER BY 1") == [
        (1, 5),
        (2, 0),
    ]


@pytest.mark.parametrize("values", [[0, 1] * 15, [n**3 for n in range(30)]])
def test_a_later_file_on_another_scale_overwrites_nothing(site, values):
    def file(ratings):
        return "userId,movieId,rating\n" + "".join(f"{u},1,{r}\n" for u, r in enumerate(ratings))

    site.load(file([3, 5] * 15))
    assert "scale" in site.refuses(
        "load", "--ratings", site.file("later.csv", file(values)), code=65
    )
    assert site.one("SELECT count(*) FROM likes") == 15


def test_a_load_names_the_columns_that_it_left_and_a_legacy_encoding(site):
    file = site.folder / "x.csv"
    file.write_bytes("customer,sku,stars,city\n1,2,5,Besançon\n,3,4,Orléans\n".encode("cp1252"))
    printed = site.run("load", "--ratings", file, "--set=files.encoding=cp1252").stdout
    assert "x.csv, read as cp1252" in printed
    assert 'Left out: "city".' in printed
    assert "Rows that lack an id, left out: 1." in printed


def test_a_first_review_of_one_star_among_orders_does_not_settle_the_scale(site):
    site.load(HEADER + "1,1,,\n1,2,,\n2,1,1,\n")
    assert site.load(HEADER + "3,1,5,\n3,2,4,\n3,3,2,\n")["scale"]["top"] == 5
    assert (2, 1) not in site.sql("SELECT user_id, item_id FROM likes")


@pytest.mark.parametrize("word", ["Total", "Grand total:"])
@pytest.mark.parametrize("spell", [str, lambda n: uuid.UUID(int=n)])
def test_a_total_among_numbers_or_uuids_is_refused(site, word, spell):
    file = site.file("r.csv", HEADER + f"{spell(1)},1,5,\n{spell(2)},1,4,\n{word},1,4,\n")
    assert f'line 4: user id "{word}"' in site.refuses("load", "--ratings", file, code=65)


@pytest.mark.parametrize("spell", [str, lambda n: uuid.UUID(int=n)])
def test_a_word_for_no_id_among_numbers_or_uuids_leaves_its_row_out(site, spell):
    users = [spell(1), "NULL", "None", "n/a", "", spell(2)]
    assert site.load(HEADER + "".join(f"{user},1,5,\n" for user in users))["skipped"] == 4
    assert [str(user) for user, _, _ in ratings(site)] == [str(spell(1)), str(spell(2))]


def test_a_catalogue_loaded_later_is_keyed_by_the_stored_ratings(site):
    site.load("user,sku\n" + "".join(f"1,s{n}\n" for n in range(10)))
    strangers = site.file("a.csv", "id,name\n" + "".join(f"{n},N{n}\n" for n in range(10)))
    assert "files.catalogue_id_column" in site.refuses("load", "--items", strangers, code=65)
    loaded = site.json("load", "--items", site.file("b.csv", "id,sku,name\n44,s1,Tee\n"))
    assert (loaded["rated_items"], loaded["rated_items_known"]) == (10, 1)
    assert site.sql("SELECT item_id, title FROM items") == [("s1", "Tee")]


def test_a_column_of_years_is_read_as_their_first_days(site):
    site.load(HEADER + "1,1,5,2019\n1,2,4,2024\n1,3,4,\n")
    times = site.column("SELECT rated_at FROM ratings ORDER BY item_id")
    assert [time and str(time)[:10] for time in times] == ["2019-01-01", "2024-01-01", None]
