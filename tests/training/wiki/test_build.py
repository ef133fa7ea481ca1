import gzip
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.training.wiki.sample_dumps import (
    EXPECTED_LABELS,
    PAGES,
    build_sql_dump,
    build_wikitext,
    build_xml_dump,
    write_dump,
)
from topicstream.cli import app
from topicstream.schemas.errors import TopicstreamError
from topicstream.training.wiki import build, dumps

ROOT_OPTIONS = ["--root-category", "Topics"]
LINK_BY_ID_COLUMNS = "cl_from cl_sortkey cl_type cl_target_id"
LINK_BY_TITLE_COLUMNS = "cl_from cl_to cl_sortkey cl_type"
LINK_TARGET_COLUMNS = "lt_id lt_namespace lt_title"
XML_DUMP = build_xml_dump(PAGES)


@dataclass
class BuildResult:
    rows_by_title: dict
    output: str

    @property
    def labels_by_title(self):
        return {title: row["labels"] for title, row in self.rows_by_title.items()}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_build(files, *options):
    """Write `files`, which maps file names to contents, and run `wiki build` on them with `options`."""
    for name, content in files.items():
        write_dump(Path(name), content)
    arguments = ["wiki", "build", *files, "--out", "corpus.jsonl.gz", *options]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    with gzip.open("corpus.jsonl.gz") as file:
        return BuildResult({row["title"]: row for row in map(json.loads, file)}, output)


@pytest.mark.parametrize("filename", ["a.xml", "a.xml.bz2", "a.xml.gz"])
def test_build_labels_articles_with_nearest_roots(filename):
    result = run_build({filename: XML_DUMP}, *ROOT_OPTIONS)
    assert result.labels_by_title == EXPECTED_LABELS
    assert result.rows_by_title["Tennis"]["text"] == "Tennis is the subject of this article."
    assert result.rows_by_title["Tennis"]["categories"] == ["Ball games", "Optics"]
    assert "Read 11 pages. Wrote 3 of 4 articles" in result.output


def test_build_with_greater_depth_labels_more_articles():
    result = run_build({"a.xml": XML_DUMP}, *ROOT_OPTIONS, "--depth", "3")
    assert result.labels_by_title == EXPECTED_LABELS | {"Prism": ["Science"]}


def test_build_overlapping_unordered_parts_in_parallel_matches_serial_build(monkeypatch):
    pages = PAGES | {f"Ball {index}": build_wikitext("A ball", "Ball games") for index in range(300)}
    expected_rows = run_build({"a.xml": build_xml_dump(pages)}, *ROOT_OPTIONS, "--jobs", "1").rows_by_title
    monkeypatch.setattr(dumps, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(build, "_PROCESS_POOL_THRESHOLD_BYTES", 0)
    items = list(pages.items())
    parts = {
        "b.xml-p5p311.bz2": build_xml_dump(dict(items[4:]), first_id=5),
        "a.xml-p1p9.bz2": build_xml_dump(dict(items[:9])),
    }
    actual_rows = run_build(parts, *ROOT_OPTIONS, "--jobs", "2").rows_by_title
    assert list(actual_rows.items()) == list(expected_rows.items())
    assert len(expected_rows) == 303


def test_build_excludes_non_article_and_uncategorized_pages():
    pages = PAGES | {
        "Rays": "#REDIRECT [[Light]] is a long enough text [[Category:Optics]]",
        "Wikipedia:Optics": build_wikitext("A project", "Optics"),
        "Empty lead": "{{Infobox}}[[Category:Optics]]",
        "Commented": build_wikitext("This") + "<!-- [[Category:Optics]] --><nowiki>[[Category:Optics]]</nowiki>",
        "Link only": build_wikitext("This") + "[[:Category:Optics]]",
        "Mercury": build_wikitext("Mercury", "Optics") + "{{disambiguation|geo}}",
    }
    assert run_build({"a.xml": build_xml_dump(pages)}, *ROOT_OPTIONS).labels_by_title == EXPECTED_LABELS


def test_build_german_dump_uses_localized_namespaces_and_templates():
    pages = {
        "Kategorie:Bäume": "[[kategorie: natur |Sortierung]]",
        "Vorlage:Kasten": "__DISAMBIG__",
        "Vorlage:Begriffsklärung": "{{Kasten|rot}}",
        "Vorlage:BKL": "#REDIRECT [[Vorlage:Begriffsklärung]]",
        "Vorlage:Baum": "<noinclude>{{BKL}}</noinclude>",
        "Eiche": "{{Baum}}Die Eiche ist ein großer Baum.[[Kategorie:Bäume]]",
        "Buche": "Die Buche ist ein großer Baum.[[Category:bäume]]",
        "Linde": "Linde steht für vielerlei Dinge.{{bKL}}[[Kategorie:Bäume]]",
    }
    Path("roots.txt").write_text("Natur")
    dump = build_xml_dump(pages, namespaces={10: "Vorlage", 14: "Kategorie"})
    result = run_build({"a.xml": dump}, "--roots", "roots.txt")
    assert result.labels_by_title == {"Eiche": ["Natur"], "Buche": ["Natur"]}
    assert result.rows_by_title["Eiche"]["text"] == "Die Eiche ist ein großer Baum."


@pytest.fixture
def biography_dump():
    pages = PAGES | {
        "Category:Unsourced": "__HIDDENCAT__[[Category:Science]]",
        "Category:Living people": "[[Category:Science]]",
        "Ann": build_wikitext("Ann", "Unsourced", "Living people", "1980 births", "Ball games"),
    }
    return build_xml_dump(pages)


def test_build_ignores_hidden_and_biographical_categories(biography_dump):
    row = run_build({"a.xml": biography_dump}, *ROOT_OPTIONS).rows_by_title["Ann"]
    assert (row["labels"], row["categories"]) == (["Sports"], ["Ball games"])


def test_build_with_empty_skip_pattern_keeps_biographical_categories(biography_dump):
    result = run_build({"a.xml": biography_dump}, *ROOT_OPTIONS, "--skip-categories", "")
    assert result.labels_by_title["Ann"] == ["Science", "Sports"]


def test_build_without_root_options_reads_roots_from_contents_pages():
    pages = PAGES | {
        "Wikipedia:Contents/Categories": "[[:Category:Science|Science]] [[Category:Optics]]",
        "Wikipedia:Contents/Categories/Leisure": "[[:Category:Sports]] [[:Category:Lists of lenses]]",
        "Lens list": build_wikitext("A list", "Lists of lenses"),
    }
    assert run_build({"a.xml": build_xml_dump(pages)}).labels_by_title == EXPECTED_LABELS


def test_build_accepts_roots_file_with_bom_crlf_and_prefix():
    Path("roots.txt").write_bytes("\ufeffCategory:science \r\n\r\nSports\r\n".encode())
    assert run_build({"a.xml": XML_DUMP}, "--roots", "roots.txt").labels_by_title == EXPECTED_LABELS


def test_build_with_misspelled_root_reports_it_as_unused():
    Path("roots.txt").write_text("Science\nSports\nSprots\n")
    result = run_build({"a.xml": XML_DUMP}, "--roots", "roots.txt")
    assert result.labels_by_title == EXPECTED_LABELS
    assert "Roots that label no article (1): Sprots" in result.output


@pytest.mark.parametrize("separator", [",", ",\n"])
@pytest.mark.parametrize("uses_target_ids", [False, True])
def test_build_with_sql_tables_adds_their_categories_and_properties(monkeypatch, uses_target_ids, separator):
    monkeypatch.setattr(dumps, "BLOCK_BYTES", 400)
    quoted_title, sort_key = "Sports_'n'_(fun)", "A\n),(9,'x\\"
    links = [(9, quoted_title), (10, "Stubs"), (50, "Sports"), (51, "Science"), (99, "Sports")]
    page_rows = [(50, 14, quoted_title), (51, 14, "Stubs"), (99, 2, "Lenses")]
    property_rows = [(8, "disambiguation", ""), (51, "hiddencat", "")]
    files = {
        "page.sql.gz": build_sql_dump("page", "page_id page_namespace page_title", page_rows),
        "props.sql": build_sql_dump("page_props", "pp_page pp_propname pp_value", property_rows),
        "a.xml": XML_DUMP,
    }
    if uses_target_ids:
        link_columns = LINK_BY_ID_COLUMNS
        link_rows = [(page_id, sort_key, "page", target_id) for target_id, (page_id, _) in enumerate(links)]
        link_rows.append((9, "", "page", 7))
        target_rows = [(target_id, 14, title) for target_id, (_, title) in enumerate(links)] + [(7, 0, "Science")]
        files["targets.sql.gz"] = build_sql_dump("linktarget", LINK_TARGET_COLUMNS, target_rows, separator=separator)
    else:
        link_columns = LINK_BY_TITLE_COLUMNS
        link_rows = [(page_id, title, sort_key, None) for page_id, title in links]
    files["links.sql.gz"] = build_sql_dump("categorylinks", link_columns, link_rows * 9, separator=separator)
    result = run_build(files, *ROOT_OPTIONS)
    assert result.labels_by_title == {"Prism": ["Sports"], "Tennis": ["Sports"], "Spin": ["Science", "Sports"]}
    assert result.rows_by_title["Prism"]["categories"] == ["Lenses", "Sports 'n' (fun)"]


@pytest.mark.parametrize(
    ("files", "options", "expected_message"),
    [
        ({"b.xml": XML_DUMP[:-200]}, ROOT_OPTIONS, "b.xml is truncated"),
        ({"b.xml": XML_DUMP.replace(b"</ns>", b"", 1)}, ROOT_OPTIONS, "b.xml is corrupt"),
        ({"b.txt": b"600:10:Light\n"}, ROOT_OPTIONS, "b.txt is neither"),
        ({"b.xml": build_xml_dump(PAGES, wiki="otherwiki")}, ROOT_OPTIONS, "different wikis: otherwiki, testwiki"),
        (
            {"b.sql": build_sql_dump("categorylinks", LINK_BY_ID_COLUMNS, [])},
            ROOT_OPTIONS,
            "add the same dump's linktarget",
        ),
        (
            {"b.sql": build_sql_dump("linktarget", LINK_TARGET_COLUMNS, [(1, 14, "A")])[:-22]},
            ROOT_OPTIONS,
            "b.sql is truncated",
        ),
        (
            {"b.sql": build_sql_dump("linktarget", LINK_TARGET_COLUMNS, [(1, 14)])},
            ROOT_OPTIONS,
            "do not have the 3 columns",
        ),
        ({}, [], "Top-level categories: 'Topics'"),
        ({}, ["--root-category", "Tpoics"], "no subcategory of 'Tpoics'"),
        ({}, [*ROOT_OPTIONS, "--depth", "0"], "None of the 4 articles"),
        ({}, [*ROOT_OPTIONS, "--skip-categories", "("], "regular expression"),
        ({}, [*ROOT_OPTIONS, "--out", "a.xml"], "one of the dumps"),
    ],
)
def test_build_failure_reports_cause_and_preserves_existing_corpus(tmp_path, files, options, expected_message):
    (tmp_path / "corpus.jsonl.gz").write_text("existing")
    with pytest.raises(TopicstreamError, match=re.escape(expected_message)):
        run_build({"a.xml": XML_DUMP} | files, *options)
    assert (tmp_path / "corpus.jsonl.gz").read_text() == "existing"
    assert {path.name for path in tmp_path.iterdir()} == {"a.xml", "corpus.jsonl.gz", *files}


@pytest.mark.parametrize("filename", ["a.xml.bz2", "a.xml.gz"])
def test_build_corpus_rejects_truncated_archive(tmp_path, filename):
    path = write_dump(tmp_path / filename, XML_DUMP)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(TopicstreamError, match="corrupt or truncated"):
        build.build_corpus([path], tmp_path / "corpus.jsonl", roots=["Science"])
