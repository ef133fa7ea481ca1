import csv
import gzip
import io
import json
import sys
import tracemalloc

import openpyxl
import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from topicstream.files.source import Source
from topicstream.files.texts import Row, TextFormat, read_rows
from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError


@pytest.fixture
def read_file(tmp_path, monkeypatch):
    def write_and_read_file(filename, content=None, **options):
        """Read `content` from `filename`, or from standard input for "-". Return the rows and the errors by line."""
        content = content.encode() if isinstance(content, str) else content
        if filename == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        elif content is not None:
            (tmp_path / filename).write_bytes(content)
        errors = {}
        path = None if filename == "-" else tmp_path / filename
        return list(read_rows(Source(path), on_error=errors.__setitem__, **options)), errors

    return write_and_read_file


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("May")
    for row in [["Tickets"], [], ["ID", "Text"], [7, "Oil fell"], [], [8, None], [9, 1984]]:
        sheet.append(row)
    return workbook


def get_ids_and_texts(rows):
    return [(row.id, row.text) for row in rows]


EQUIVALENT_FILES = {
    "clean": 'id,text\na,"Rates rose, again"\nb,Café opens\n',
    "bom and crlf": '\ufeffid,text\r\na,"Rates rose, again"\r\nb,Café opens',
    "cr": 'id,text\ra,"Rates rose, again"\rb,Café opens\r',
    "semicolons": "id;text\na;Rates rose, again\nb;Café opens\n;\n",
    "tabs": "Text\tID\nRates rose, again\ta\n\n  \nCafé opens\tb\n",
    "pipes": "id|text\na|Rates rose, again\nb|Café opens\n",
    "spaces": 'ID , Text \na, "Rates rose, again"\n b, Café opens \n',
    "title": 'Export of 3 May, all desks\n\nid,text\na,"Rates rose, again"\nb,Café opens\n',
    "title named text": 'Text\nid,text\na,"Rates rose, again"\nb,Café opens\n',
    "sep line": "sep=;\nid;text\na;Rates rose, again\nb;Café opens\n",
    "unknown and unnamed columns": ',id,text,url,\n0,a,"Rates rose, again",x,\n1,b,Café opens\n',
    "json lines": '\ufeff{"id": "a", "text": "Rates rose, again"}\r\n\r\n{"Text": "Café opens", "ID": "b", "x": 1}',
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
@pytest.mark.parametrize("filename", ["rows.{suffix}", "rows.txt", "-"])
def test_read_rows_equivalent_files_give_same_rows(read_file, variant, filename):
    filename = filename.format(suffix="JSONL" if variant == "json lines" else "CSV")
    rows, errors = read_file(filename, EQUIVALENT_FILES[variant])
    assert (get_ids_and_texts(rows), errors) == ([("a", "Rates rose, again"), ("b", "Café opens")], {})


@pytest.mark.parametrize("filename", ["lines.txt", "-"])
@pytest.mark.parametrize(
    "first_line",
    [
        "Rates rose, again",
        "Call, text, or write to us",
        '"Never again," she said',
        "Prices; wages; rents",
        "[Breaking] Rates rise",
        '["Live"] from the stadium',
        "{name} has joined",
        "1,000 jobs go",
        "a\ttab",
    ],
)
def test_read_rows_plain_lines_are_read_verbatim(read_file, filename, first_line):
    texts = [first_line, "Oil fell, gold rose", "text", '"An open quote', "# not a comment", '{"level": "info"}']
    texts.append("form\x0cfeed\u2028and more")
    rows, errors = read_file(filename, "\n".join(texts))
    expected = [(str(row_number), text) for row_number, text in enumerate(texts, 1)]
    assert (get_ids_and_texts(rows), errors) == (expected, {})


def test_read_rows_single_column_keeps_unquoted_commas(read_file):
    rows, _ = read_file("a.csv", 'text\nOil fell, gold rose\n"Rain, then\nsun"\n')
    assert [row.text for row in rows] == ["Oil fell, gold rose", "Rain, then\nsun"]


@pytest.mark.parametrize("filename", ["news.csv", "-"])
def test_read_rows_text_column_selects_column(read_file, filename):
    rows, _ = read_file(filename, "id,Headline\n7,Oil fell\n", text_column="headline")
    assert get_ids_and_texts(rows) == [("7", "Oil fell")]


@pytest.mark.parametrize("filename", ["news.csv", "-"])
@pytest.mark.parametrize("content", ["id,Headline\n7,Oil fell\n", "Oil fell\ncall,text\nGold rose\n"])
def test_read_rows_lines_format_overrides_detection(read_file, filename, content):
    rows, _ = read_file(filename, content, input_format=TextFormat.LINES)
    assert [row.text for row in rows] == content.splitlines()


def test_read_rows_invalid_json_lines_are_reported_by_line(read_file):
    invalid_lines_and_causes = [
        (b'{"text": "truncated', "not JSON"),
        (b"null", "object"),
        (b"[1]", "object"),
        (b'{"text": " "}', "empty"),
        (b'{"text": 5}', "not a string"),
        (b'{"text": 1.5}', "not a string"),
        (b'{"text": "\xe9"}', "UTF-8"),
        (b'{"text": "\\ud800"}', "UTF-8"),
        (b'{"text": "x", "id": {}}', "field id"),
        (b'{"text": "x", "id": ' + b"9" * 5000 + b"}", "out of range"),
        (b'{"text": "' + b"x" * limits.MAX_EVENT_BYTES + b'"}', "limit"),
    ]
    invalid_lines, causes = zip(*invalid_lines_and_causes, strict=True)
    rows, errors = read_file("-", b"\n".join([b'{"text": "first"}', *invalid_lines, b'{"text": "last"}']))
    assert get_ids_and_texts(rows) == [("1", "first"), ("13", "last")]
    assert sorted(errors) == list(range(2, 13))
    for line_number, cause in enumerate(causes, 2):
        assert cause in errors[line_number]


def test_read_rows_json_lines_set_optional_fields(read_file):
    line = '{"id": 123456789012345678901234, "tenant": 7, "text": " x ", "labels": ["A", 2]}'
    rows, _ = read_file("a.jsonl", line + '\n{"text": "y", "labels": []}\n{"text": "z", "label": "B"}')
    assert rows == [
        Row(1, "123456789012345678901234", " x ", "7", ["A", "2"]),
        Row(2, "2", "y", labels=[]),
        Row(3, "3", "z", labels=["B"]),
    ]


def test_read_rows_json_metadata_keeps_digits(read_file):
    [row], _ = read_file("a.jsonl", '{"text": "x", "metadata": {"k":[1.10,123456789012345678901234]}}')
    assert orjson.dumps(row.metadata) == b'{"k":[1.10,123456789012345678901234]}'


def test_read_rows_table_sets_optional_fields(read_file):
    rows, _ = read_file("a.csv", 'id,tenant,text,label\n007,acme,x,"Arts, culture; Film | TV"\n,,y,\n')
    assert rows == [Row(2, "007", "x", "acme", ["Arts, culture", "Film", "TV"]), Row(3, "2", "y")]


def test_read_rows_text_after_closing_quote_skips_row(read_file):
    rows, errors = read_file("a.csv", 'id,text\n1,"Never" she said\n2,Two\n')
    assert (get_ids_and_texts(rows), list(errors)) == ([("2", "Two")], [2])
    assert "quotation mark" in errors[2]


def test_read_rows_unquoted_delimiter_skips_row(read_file):
    rows, errors = read_file("a.csv", "id,text,labels\n1,Oil fell, gold rose,\n2,Fine,A\n3,a,b,c\n")
    assert (get_ids_and_texts(rows), list(errors)) == ([("2", "Fine")], [2, 4])


def test_read_rows_unquoted_tsv_keeps_quotation_marks(read_file):
    rows, errors = read_file("a.tsv", 'id\ttext\n1\t"Never" she said\n2\tA 5" nail\n')
    assert ([row.text for row in rows], errors) == (['"Never" she said', 'A 5" nail'], {})


def test_read_rows_quoted_tsv_keeps_multiline_cells(read_file):
    rows, errors = read_file("a.tsv", 'id\ttext\tlabel\n1\t"two\nlines"\tA\n2\t"a\ttab and\n\na line break"\tB\n')
    assert ([row.text for row in rows], errors) == (["two\nlines", "a\ttab and\n\na line break"], {})


def test_read_rows_multiline_cell_with_invalid_utf8_skips_row(read_file):
    rows, errors = read_file("a.csv", 'id,text\n1,"Two lines\nof café"\n2,Tea\n'.encode("cp1252"))
    assert (get_ids_and_texts(rows), list(errors)) == ([("2", "Tea")], [2])
    assert "UTF-8" in errors[2]


def test_read_rows_large_cell_leaves_csv_field_size_limit_unchanged(tmp_path):
    field_size_limit = csv.field_size_limit()
    text = "x" * (field_size_limit + 1)
    (tmp_path / "a.csv").write_text(f"text\n{text}\n")
    rows = read_rows(Source(tmp_path / "a.csv"), on_error=pytest.fail)
    assert [(row.text, csv.field_size_limit()) for row in rows] == [(text, field_size_limit)]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.csv", "text\nOil\n".encode("utf-16"), "UTF-16"),
        ("a.txt", "雨天\n晴天\n".encode("utf-16"), "UTF-16"),
        ("-", "Oil fell\n".encode("utf-16-le"), "UTF-16"),
        ("-", gzip.compress(b"Oil fell\n", mtime=0), "line 1 is not UTF-8 text"),
        ("a.txt.gz", gzip.compress(b"Oil fell\n" * 99, mtime=0)[:-9], "gzip"),
        ("a.txt.gz", b"Oil fell\n", "gzip"),
        ("a.pdf", b"%PDF-1.4\n%\xe2\xe3\n1 0 obj\n", "is a PDF file"),
        ("a.xlsx", b"text\nOil\n", "xlsx"),
        ("a.json", b'[\n {"text": "x"}\n]', "one JSON document"),
        ("-", b'[{"text": "x"}]', "one JSON document"),
        ("-", b'["Oil fell", "Gold rose"]', "one JSON document"),
        ("-", b'{\n "text": "x"\n}', "one JSON document"),
        ("-", b'fell"}\n{"text": "Gold rose"}\n', "line 2 is a JSON object.*--input-format"),
        ("-", b"Oil fell\ncall,text\nGold rose\n", "header on line 2.*--input-format"),
        ("-", b"id,Headline\n7,Oil fell\n", "no column named 'text'.*id,Headline.*--text-column"),
        ("a.csv", b"id,Headline\n7,Oil fell\n", "no column named 'text'.*id,Headline.*--text-column"),
        ("a.csv", b"1,Oil fell\n2,text\n3,Gold rose\n", "no column named 'text'"),
        ("a.csv", b"Text,text\na,b\n", "'text' and 'text'"),
        ("a.csv", b'id,text\n1,One\n2,"Open\n3,Three\n4,"Four, quoted"\n', "line 3: A quotation mark is not closed"),
        ("a.csv", b'id,text\n1,"Open\n2,Two",B\n', "line 2: The row continues to line 3 and has 3 cells"),
        ("a.tsv", b'id\ttext\n1\t"Opens\n2\tbetween\n3\tcloses"\n', "line 2: .*may be several rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_rows_invalid_file_reports_cause(read_file, filename, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_file(filename, content)


def test_read_rows_gzip_uses_inner_suffix(read_file):
    rows, _ = read_file("a.csv.gz", gzip.compress(b"text,id\nOil fell,a\n"))
    assert get_ids_and_texts(rows) == [("a", "Oil fell")]


def test_read_rows_workbook_uses_sheet_with_header(read_file, workbook, tmp_path):
    workbook.save(tmp_path / "a.xlsx")
    rows, errors = read_file("a.xlsx")
    assert (get_ids_and_texts(rows), list(errors)) == ([("7", "Oil fell"), ("9", "1984")], [6])


def test_read_rows_workbook_with_two_tables_reports_sheets(read_file, workbook, tmp_path):
    workbook.copy_worksheet(workbook["May"]).title = "June"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InvalidInputError, match="May, June"):
        read_file("a.xlsx")


@pytest.mark.parametrize("filename", ["a.csv", "a.jsonl", "a.txt"])
def test_read_rows_large_file_uses_bounded_memory(tmp_path, filename):
    line = json.dumps({"text": "word " * 200}) if filename == "a.jsonl" else "word " * 200
    (tmp_path / filename).write_text(("text\n" if filename == "a.csv" else "") + f"{line}\n" * 5000)
    tracemalloc.start()
    row_count = sum(1 for _ in read_rows(Source(tmp_path / filename), on_error=pytest.fail))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row_count == 5000
    assert peak_bytes < 1_000_000  # the file has 5 MB


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    texts=st.lists(st.text(",;|\t\"\n '{}aé雨=#", max_size=12).map(str.strip).filter(bool), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    filename=st.sampled_from(["a.csv", "-"]),
)
def test_read_rows_csv_writer_output_round_trips(read_file, texts, delimiter, quoting, filename):
    expected = [(f"r{index}", text) for index, text in enumerate(texts)]
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows([("id", "text"), *expected])
    rows, errors = read_file(filename, content.getvalue())
    assert (get_ids_and_texts(rows), errors) == (expected, {})


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(texts=st.lists(st.text(',"a ', max_size=6), max_size=6))
def test_read_rows_malformed_csv_reads_or_reports_every_line(tmp_path, texts):
    path = tmp_path / "a.csv"
    path.write_text("id,text\n" + "".join(f"r{index},{text}\n" for index, text in enumerate(texts)))
    rows, errors, fatal_message = [], {}, ""
    try:
        rows.extend(read_rows(Source(path), on_error=errors.__setitem__))
    except InvalidInputError as error:
        fatal_message = str(error)
    for index in range(len(texts)):
        line_number = index + 2
        if f"line {line_number}:" in fatal_message:
            assert all(row.line_number < line_number for row in rows)
            return
        starts_row = any(row.line_number == line_number for row in rows)
        continues_quoted_cell = any(f"r{index}," in row.text for row in rows)
        assert (line_number in errors) + starts_row + continues_quoted_cell == 1
    assert not fatal_message
