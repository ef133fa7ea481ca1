import csv
import io

import orjson
import pytest

from topicstream.cli.output import EventWriter, OutputFormat, open_event_writer
from topicstream.cli.terminal import escape_control_characters
from topicstream.schemas.events import Result, Topic, serialize_topic_event
from topicstream.schemas.taxonomy import Taxonomy


def build_event(event_id, *topic_names, tenant=None, flags=()):
    return serialize_topic_event(
        event_id, tenant, Result([Topic(name, name, 0.9, [], 0.8) for name in topic_names], "v1", "m@1", list(flags))
    )


def test_event_writer_defaults_to_json_lines_without_terminal(capsysbinary):
    with open_event_writer() as writer:
        writer.write([(build_event("1", "Café"), "text")])
        writer.write([(build_event("2"), None), (build_event("3"), None)])
    assert capsysbinary.readouterr().out.splitlines() == [build_event("1", "Café"), build_event("2"), build_event("3")]


def test_event_writer_completes_partial_writes():
    class PartialWriteStream(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    stream = PartialWriteStream()
    EventWriter(stream).write([(build_event("1", "Oil"), None)])
    assert stream.getvalue() == build_event("1", "Oil") + b"\n"


def test_table_writer_aligns_columns_of_escaped_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    with open_event_writer(OutputFormat.TABLE) as writer:
        writer.write([(build_event("1", "[bold]", "\x1b[2J", tenant="acme"), "Two\nlines")])
        writer.write([(build_event("2", tenant="acme", flags=["unreadable"]), "雨" * 30)])
    assert capsys.readouterr().out.splitlines() == [
        "ID      TENANT      TEXT                TOPICS",
        "1       acme        Two lines           [bold] 0.80",
        "                                        \\x1b[2J 0.80",
        "2       acme        雨雨雨雨雨雨雨雨 …  (none)",
        "                                        [unreadable]",
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "\r=1+1", "＝1+1"])
def test_csv_writer_escapes_formula_cells(capsys, formula):
    with open_event_writer(OutputFormat.CSV) as writer:
        writer.write([(build_event(formula, formula), formula)])
    [row] = csv.DictReader(io.StringIO(capsys.readouterr().out, newline=""))
    assert {row[column] for column in ["id", "text", "topics", "topic_ids"]} == {f"'{formula}"}


def test_csv_file_is_safe_for_comma_or_semicolon_delimiter(tmp_path):
    with open_event_writer(path=tmp_path / "out.CSV") as writer:
        writer.write([(build_event("1", "Café", "Oil"), 'Said "no", twice;=1+1; so')])
    assert (tmp_path / "out.CSV").read_bytes().decode() == (
        "\ufeffid,text,topics,scores,topic_ids,flags,taxonomy_version,model,confidences\r\n"
        '1,"Said ""no"", twice;\'=1+1; so",Café | Oil,0.9000 | 0.9000,Café | Oil,,v1,m@1,0.8000 | 0.8000\r\n'
    )


def test_escape_control_characters_keeps_only_printable_text():
    assert escape_control_characters("é 雨\t\x1b]0;x\x07\x9b\u202e\udce9") == "é 雨 \\x1b]0;x\\x07\\x9b\\u202e\\udce9"


def render_event(capsys, event, output_format, taxonomy=None):
    """Return the topics column of `event` as a list, and for CSV also the whole row."""
    with open_event_writer(output_format, taxonomy=taxonomy) as writer:
        writer.write([(event, None)])
    header, *lines = capsys.readouterr().out.splitlines()
    if output_format is OutputFormat.TABLE:
        return [line[header.index("TOPICS") :] for line in lines], None
    [row] = csv.DictReader([header, *lines])
    return row["topics"].split(" | "), row


def test_writers_show_event_without_confidence(capsys):
    fields = orjson.loads(build_event("1", "Oil", "Gas"))
    for topic in fields["topics"]:
        del topic["confidence"]
    event = orjson.dumps(fields)
    assert render_event(capsys, event, OutputFormat.TABLE)[0] == ["Oil (score 0.90)", "Gas (score 0.90)"]
    _, row = render_event(capsys, event, OutputFormat.CSV)
    assert (row["scores"], row["confidences"]) == ("0.9000 | 0.9000", "")


SHARED_NAME_TAXONOMY = Taxonomy(
    labels=[
        {"id": "web", "name": "Website"},
        {"id": "app", "name": "App"},
        {"id": "web-login", "name": "Login", "parent": "web"},
        {"id": "app-login", "name": "login", "parent": "app"},
        {"id": "web-reset", "name": "Reset", "parent": "web-login"},
        {"id": "app-reset", "name": "Reset", "parent": "app-login"},
        {"id": "crash", "name": "Crashes", "parent": "app"},
        {"id": "other", "name": "Other"},
        {"id": "crash-other", "name": "Other", "parent": "crash"},
        {"id": "old", "name": "Billing"},
        {"id": "new", "name": "Billing"},
    ]
)


def build_shared_name_event(*label_ids):
    names = {label.id: label.name for label in SHARED_NAME_TAXONOMY.labels}
    paths = SHARED_NAME_TAXONOMY.paths
    topics = [Topic(label_id, names[label_id], 0.9, list(paths[label_id]), 0.8) for label_id in label_ids]
    return serialize_topic_event("1", None, Result(topics, "v1", "m@1", []))


@pytest.mark.parametrize(
    ("label_id", "expected_name"),
    [
        ("web-login", "Website > Login"),
        ("app-reset", "App > login > Reset"),
        ("crash", "Crashes"),
        ("other", "Other"),
        ("crash-other", "Crashes > Other"),
        ("old", "Billing (old)"),
    ],
)
def test_writers_with_taxonomy_qualify_only_shared_names(capsys, label_id, expected_name):
    event = build_shared_name_event(label_id)
    assert render_event(capsys, event, OutputFormat.CSV, SHARED_NAME_TAXONOMY)[0] == [expected_name]
    assert render_event(capsys, event, OutputFormat.TABLE, SHARED_NAME_TAXONOMY)[0] == [f"{expected_name} 0.80"]


def test_writer_without_taxonomy_qualifies_names_shared_within_event(capsys):
    event = build_shared_name_event("web", "web-login", "app-login", "crash")
    assert render_event(capsys, event, OutputFormat.CSV)[0] == ["Website", "Website > Login", "app > login", "Crashes"]
