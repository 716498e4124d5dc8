import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vg_assets.captions import table
from vg_assets.errors import VgAssetsError

QUICK = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def outcomes(rows):
    """Each row's id with its caption, or with its reason."""
    return [(row.id, row.reason or row.caption) for row in rows.itertuples()]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffid,caption\r\n01,"a, b"\r\n2,é\r\n',
        'id,caption\r01,"a, b"\r2,é',
        "id;caption\n01;a, b\n2;é\n",
        "sep=;\nID ;Caption;\n01;a, b;\n;;\n  \n2;é;\n\n",
        'My clips, March\n\nVideo ID,Text\n01,"a, b"\n2,é\n',
        '"caption","id"\n"a, b","01"\n"é","2"\n',
        'id, caption\n01, "a, b"\n2, é\n',
        ',id,caption\n0,01,"a, b"\n1,2,é\n',
        "id,caption\n01,a, b\n2,é\n",
        'id, caption,added\n01, "a, b",1\n2, é,2\n',
        '{"data": [\n{"id": "01", "caption": "a, b"},\n{"id": 2, "caption": "é"}\n]}',
        "id\tlabel\n01\ta, b\n2\té\n",
        '\ufeff{"ID": "01", "Caption": "a, b"}\r\n\r\n{"ID": 2, "Caption": "\\u00e9"}\r\n',
        '[\n{"id": "01", "caption": "a, b"},\n{"caption": "é", "id": 2}\n]',
    ],
)
def test_files_as_people_save_them(read, text):
    assert outcomes(read(text)) == [("01", "a, b"), ("2", "é")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('id\tlabel\na\t"open\nb\tx\n', [("a", '"open'), ("b", "x")]),
        ('id\tlabel\na\t"Hi" she says\nb\t12" disc\n', [("a", '"Hi" she says'), ("b", '12" disc')]),
        ('id\tlabel\na\t"open\nb\tx\nc\t12"\n', [("a", "bad_row"), ("b", "x"), ("c", '12"')]),
        ('file,text\na.mp4,"open\nb.mp4,"x, y"\n', [("a", "bad_row"), ("b", "x, y")]),
        ('id,text\na,"one\ntwo, three"\nb,x\n', [("a", "one\ntwo, three"), ("b", "x")]),
        ('id\tlabel\nclip1\t"one\ntwo\tthree"\n', [("clip1", "one\ntwo\tthree")]),
        ('id,text\na,"Hi" there\nb,"cut sho', [("a", '"Hi" there'), ("b", "bad_row")]),
        ('id,text\na,"Hi", she says\n', [("a", '"Hi", she says')]),
        ("id,text,split\na,x, y,train\nb,x\n", [("a", "bad_row"), ("b", "bad_row")]),
        ("id,text\na,x,train\n,x\nid,text\n", [("a", "bad_row"), ("", "bad_row"), ("id", "bad_row")]),
        ("id,text\na\nb, \nc,x\0\n", [("a", "no_caption"), ("b", "no_caption"), ("c", "bad_row")]),
        (f"id,text\na,{'x' * 32_001}\n", [("a", "caption_too_long")]),
        (
            "id,text,split\na,x,val\na,x,test\na,y,val\na,x,val\n",
            [*[("a", "x")] * 2, ("a", "y"), ("a", "duplicate_row")],
        ),
        ("p,1,x,train\nq,soon,y,test\n", [("p_000001", "x"), ("q", "bad_row")]),
        ("p,1.0,x,train,\n", [("p_000001", "x")]),
        ("ytid,start,text\np,,x\np,20,y\n", [("p", "bad_row"), ("p", "y")]),
        ('{"id": "a", "text": "x"}\n{"id": "b", "te\n[1]\n', [("a", "x"), ("", "bad_row"), ("", "bad_row")]),
        ('[{"id": "a", "text": []}, {"id": "b"}]', [("a", "no_caption"), ("b", "no_caption")]),
        (
            '[{"id": "a", "text": {"en": "x"}}, {"id": "b", "text": "\\ud83d"}]',
            [("a", "bad_row"), ("b", "bad_row")],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_every_row_comes_out(read, text, expected):
    rows = read(text)
    assert outcomes(rows) == expected
    assert ((rows["reason"] == "") == (rows["detail"] == "")).all()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows"),
        ("id,caption\n", {}, "no rows"),
        ("id,words\na,x\n", {}, "captions. Columns found: 'id', 'words'"),
        ("ytid,from,to,split\na,6,12,train\n", {}, "captions. Columns found: 'ytid'"),
        ("thing,caption\na,x\n", {}, "clips. Columns found: 'thing', 'caption'"),
        ("id,text,prompt\na,x,y\n", {}, "could be 'text' or 'prompt'"),
        ("id,video_id,text\n1,a,x\n", {}, "could be 'id' or 'video_id'"),
        ("id,text,n,n\na,x,1,2\n", {}, "same name"),
        ("id,text\na,x\n", {"columns": {"split": "fold"}}, "'fold' as the split column"),
        ("a.mp4#;#720#;#480#;#x\n", {}, "fields"),
        ("just a line\n", {}, "between columns"),
        ("id,text\na,café\n".encode("cp1252"), {}, "Save it as UTF-8"),
        ("id,text\na,x\n".encode("utf-16"), {}, "Save it as UTF-8"),
        ('[{"id": "a",\n"text": "x"},]', {}, "JSON at line 2"),
        ('{"a": "x", "b": "y"}', {}, "list of records"),
    ],
)
def test_doubt_gets_a_message(read, text, options, message):
    with pytest.raises(VgAssetsError, match=rf"rows\.csv: .*{message}"):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Thing,Words,text\na,x,y\n", {"columns": {"id": "thing", "caption": "Words"}}, [("a", "x")]),
        ("a.mp4|720|x|y\n", {"delimiter": "|", "fields": ["video_path", "height", "prompt"]}, [("a", "x|y")]),
        ("a.mp4@@x\n", {"delimiter": "@@"}, [("a", "x")]),
        ("a\tx, y\n", {"fields": ["id", "caption"]}, [("a", "x, y")]),
        ("id,text\na,x\nb,\n", {"prompt_prefix": "Toon. "}, [("a", "Toon. x"), ("b", "no_caption")]),
        ("id,text,split\na,x,p\nb,x,p\nc,x,q\n", {"use_num": 1}, [("a", "x"), ("c", "x")]),
        ("file,text,start\na.mp4,x,5\n", {"columns": {"start": None}}, [("a", "x")]),
    ],
)
def test_options(read, text, options, expected):
    assert outcomes(read(text, **options)) == expected


def test_a_shifted_cell_is_not_a_split(read):
    rows = read("id,text,split\na,x, y,val\nid,text,split\nb,x,val\n")
    assert rows["split"].tolist() == ["", "", "val"]


def test_cuts(read):
    rows = read("file;text;start;End\na.mp4;x;0;2.5\na.mp4;x;2,5;00:01:02.25\na.mp4;x;7;\na.mp4;x;;\n")
    assert rows["id"].tolist() == ["a_0-2.5", "a_2.5-62.25", "a_7-", "a"]
    assert rows[["start", "end"]].fillna(-1).values.tolist() == [[0, 2.5], [2.5, 62.25], [7, -1], [-1, -1]]
    assert set(rows["reason"]) == {""}


@pytest.mark.parametrize("times", ["5;5", ";0", "-1;2", "soon;2", "1;inf", "1;1,500"])
def test_bad_cuts(read, times):
    assert read(f"file;text;start;end\na.mp4;x;{times}\n")["reason"].tolist() == ["bad_row"]


def test_other_columns_stay_text_across_batches(read, monkeypatch):
    monkeypatch.setattr(table, "BATCH_ROWS", 1)
    rows = read('{"id": "a", "text": "x", "n": 1.50}\n{"id": "b", "text": "y", "o": {"k": [1, true]}}\n')
    assert rows[["extra.n", "extra.o"]].values.tolist() == [["1.50", ""], ["", '{"k": [1, true]}']]


@QUICK
@given(
    st.lists(st.text('ab ,;\t"\n\\é', min_size=1, max_size=12).filter(str.strip), min_size=1, max_size=5),
    st.sampled_from([",", ";", "\t", "json"]),
)
def test_what_pandas_writes_reads_back(read, captions, separator):
    ids = [f"clip_{number}" for number in range(len(captions))]
    frame = pd.DataFrame({"id": ids, "caption": captions})
    text = (
        json.dumps(frame.to_dict("records"))
        if separator == "json"
        else frame.to_csv(sep=separator, index=False)
    )
    assert outcomes(read(text)) == list(zip(ids, captions, strict=True))


@QUICK
@given(st.lists(st.text('ab ,"', max_size=6), min_size=1, max_size=6), st.sampled_from(",\t"))
def test_no_quote_mark_swallows_a_row(read, captions, separator):
    lines = [f"{number}.mp4{separator}{caption}" for number, caption in enumerate(captions)]
    rows = read("\n".join([f"file{separator}text", *lines]))
    assert rows["id"].tolist() == [str(number) for number in range(len(captions))]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("# Made today, by hand\n# file, caption\na.mp4, x\n# the end\n", {}),
        ("#file\tcaption\na.mp4\tx\n", {}),
        ("## Columns: file;caption\n# one clip\n\na.mp4;x\n", {}),
        ("# id, text and more\n# file, caption\nfile,caption\na.mp4,x\n", {}),
        ("# file, caption\na.mp4\tx\n", {}),
        ("// file,caption\na.mp4,x\n", {}),
        ("# one clip, no header\na.mp4,x\n", {"fields": ["file", "caption"]}),
        ("# a=1, b=2\n# YTID, labels\na, x\n", {"columns": {"caption": "labels"}}),
    ],
)
def test_comments(read, text, options):
    assert outcomes(read(text, **options)) == [("a", "x")]


def test_a_header_in_a_comment_gives_the_columns_of_a_message(read):
    with pytest.raises(VgAssetsError, match="found: 'YTID', 'start_seconds', 'labels'"):
        read('# a=1, b=2\n# YTID, start_seconds, labels\na, 30.0, "/m/a,/m/b"\n')


@pytest.mark.parametrize(
    "document",
    [
        {"a.mp4": ["x", "y"], "b.mp4": "z"},
        {"a": {"sentences": ["x", "y"]}, "b": {"sentences": ["z"]}},
        {"a": [{"id": 1, "text": "x"}, {"id": 2, "text": "y"}], "b": [{"id": 3, "text": "z"}]},
        {"version": "1.3", "database": {"a": {"cap": ["x", "y"]}, "b": {"cap": "z"}}},
        {"a": {"path": "1.mp4", "cap": ["x", "y"]}, "b": {"path": "2.mp4", "cap": "z"}},
        {"0": {"video_id": "a", "cap": ["x", "y"]}, "1": {"video_id": "b", "cap": "z"}},
        {"train": [{"id": "a", "cap": ["x", "y"]}], "val": [{"id": "b", "cap": "z"}]},
        [
            {"id": "a", "clips": [{"id": 0, "text": "x"}, {"text": "y"}]},
            {"id": "b", "clips": [{"text": "z"}]},
        ],
    ],
)
def test_json_keyed_or_nested(read, document):
    assert outcomes(read(json.dumps(document))) == [("a", "x"), ("a", "y"), ("b", "z")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a, b', \"it's\"]", ["a, b", "it's"]),
        ('["\\u00e9", null]', ["é", "no_caption"]),
        ("['a'\n 'b']", ["a", "b"]),
        ("['a',\xa0'b']", ["a", "b"]),
        ("('a', 'b')", ["a", "b"]),
        ("[]", ["no_caption"]),
        ("['it's', 'b']", ["bad_row"]),
        ("['a', 'cut o", ["bad_row"]),
        ("[['a'], ['b']]", ["bad_row"]),
        ("[music]", ["[music]"]),
        ("[1] a dog [barks]", ["[1] a dog [barks]"]),
        ("(2019) a film (HD)", ["(2019) a film (HD)"]),
    ],
)
def test_a_list_is_never_one_caption(read, cell, expected):
    rows = read(pd.DataFrame({"id": ["a"], "text": [cell]}).to_csv(index=False))
    assert [outcome for _, outcome in outcomes(rows)] == expected


@QUICK
@given(st.lists(st.text("ab ,'\"[]{\\\né", min_size=1).filter(str.strip), min_size=1, unique=True))
def test_a_list_that_pandas_writes_reads_back(read, captions):
    rows = read(pd.DataFrame({"id": ["a"], "text": [captions]}).to_csv(index=False))
    assert rows["caption"].tolist() == captions


def test_default_caption(read):
    settings = {"default_caption": "a video", "prompt_prefix": "Toon. "}
    assert outcomes(read("id,text\na,x\nb,\n", **settings)) == [("a", "Toon. x"), ("b", "Toon. a video")]
    assert outcomes(read("id,n\na,1\n", columns={"caption": None}, **settings)) == [("a", "Toon. a video")]


def test_no_signature_reaches_a_row_or_a_message(read):
    url = "https://me:SECRET@h/a.mp4?sig=SECRET"
    rows = read(f"id,file,text,start,url\n{url},{url},see {url},{url},{url}\nb,b.mp4?sig=SECRET,x,,\n")
    assert "SECRET" not in rows.drop(columns="_sought").to_csv()
    assert outcomes(read("id,text\na,at https://h/?ref=ad\n")) == [("a", "at https://h/?ref=ad")]
    for text in (f"{url},a dog\n", f"{url}\n", f'{{"{url}": 1}}', f"id,text\n{url}é".encode("cp1252")):
        with pytest.raises(VgAssetsError) as caught:
            read(text)
        assert "SECRET" not in str(caught.value)
