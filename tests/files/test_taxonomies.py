import json

import openpyxl
import pytest

from topicstream.files.taxonomies import read_taxonomy
from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import Label, Taxonomy, parse_taxonomy


@pytest.fixture
def read_file(tmp_path):
    def write_and_read_file(filename, content):
        (tmp_path / filename).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_taxonomy(tmp_path / filename)

    return write_and_read_file


def list_labels(taxonomy):
    return [(label.id, label.name, label.parent) for label in taxonomy.labels]


LABELS = [{"id": "01", "name": "Trade"}, {"id": "2", "name": "Cafés, bars", "parent": "01"}]
FILES_WITH_IDS = {
    "object.json": json.dumps({"labels": LABELS}),
    "array.JSON": "\ufeff" + json.dumps(LABELS, indent=2),
    "json-without-suffix": json.dumps({"labels": LABELS}),
    "a.yaml": "labels:\n- {id: 01, name: Trade, parent: null}\n- id: 2\n  name: Cafés, bars\n  parent: 01\n",
    "clean.csv": 'id,name,parent\n01,Trade,\n2,"Cafés, bars",01\n',
    "excel.csv": "\ufeffTopics;;\r\n;;\r\nID ;Name;Parent_ID\r\n01;Trade\r\n;;\r\n2; Cafés, bars ;01\r\n",
    "fenced.csv": '```csv\nid,name,parent\n01,Trade,\n2,"Cafés, bars",01\n```\n',
    "fenced.json": f"```json\n{json.dumps(LABELS)}\n```",
    "parent-by-name.csv": 'code,label,parent\n01,Trade,\n2,"Cafés, bars",Trade\n',
    "tab-delimited.txt": "name\tid\tparent\nTrade\t01\t\nCafés, bars\t2\t01\n",
    "two-header-rows.tsv": (
        "Ids\t\t\tTiers\t\tExtra\r\nUnique ID\tParent\tName\tTier 1\tTier 2\t\r\n"
        "01\t\tTrade\tTrade\t\t\r\n2\t01\tCafés, bars\tWrong\tCafés, bars\tX\r\n"
    ),
    "tiers.csv": 'ID,Level 1,Level 2\n01,Trade,\n2,Trade,"Cafés, bars"\n',
    "merged-cells.csv": 'ID,Category,Subcategory\n01,Trade,\n2,,"Cafés, bars"\n',
    "path-column.csv": 'id,path\n01,Trade\n2,"Trade > Cafés, bars"\n',
    "numbered-paths.txt": "# Version: 3\n01 - Trade\n2 - Trade > Cafés,\xa0bars\n",
}


@pytest.mark.parametrize("filename", FILES_WITH_IDS)
def test_read_taxonomy_each_format_gives_same_version(read_file, filename):
    assert read_file(filename, FILES_WITH_IDS[filename]).version == Taxonomy(labels=LABELS).version


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("paths.txt", "Sport > Other\nArts>Other\nSport > Other\n"),
        ("outline.txt", "Sport\n\tOther\n\n Arts\n    Other\n"),
        ("bullets.md", "# Topics\n- Sport\n  - Other\n- Arts\n  - Other\n"),
        ("table.txt", "Name;Owner\nSport > Other;x\nArts > Other;y\n"),
        ("paths.json", '["Sport > Other", "Arts > Other"]'),
        ("paths.csv", "Topics\nSport > Other\nArts > Other\n"),
    ],
)
def test_read_taxonomy_paths_add_ancestors_with_path_ids(read_file, filename, content):
    assert list_labels(read_file(filename, content)) == [
        ("Sport", "Sport", None),
        ("Sport > Other", "Other", "Sport"),
        ("Arts", "Arts", None),
        ("Arts > Other", "Other", "Arts"),
    ]


@pytest.mark.parametrize(("filename", "name_with_comma"), [("list.txt", "Arts, film"), ("list.csv", '"Arts, film"')])
def test_read_taxonomy_plain_list_keeps_names_verbatim(read_file, filename, name_with_comma):
    names = ["[bold]", "1990 - 1999", "#metoo", "Topic", "<img src=x onerror=alert(1)>", "=1+1"]
    taxonomy = read_file(filename, "\n".join([*names, name_with_comma]))
    assert taxonomy.version == Taxonomy(labels=[*names, "Arts, film"]).version


def test_read_taxonomy_yaml_keeps_scalars_as_strings(read_file):
    taxonomy = read_file(
        "a.yml", "labels: [No, 1.10, {name: On, id: 010, threshold: 0.25}]\nmax_topics: 2\nmode: single"
    )
    assert list_labels(taxonomy) == [("No", "No", None), ("1.10", "1.10", None), ("010", "On", None)]
    assert (taxonomy.labels[2].threshold, taxonomy.max_topics, taxonomy.mode) == (0.25, 2, "single")


def test_read_taxonomy_table_sets_every_label_field(read_file):
    content = "Name;Definition;Keywords;Examples;Threshold;Owner\nOil;Crude;brent, opec;Oil fell, again|Up;0,6;x\n"
    assert read_file("a.csv", content).labels == (
        Label(
            name="Oil",
            description="Crude",
            keywords=("brent", "opec"),
            examples=("Oil fell, again", "Up"),
            threshold=0.6,
        ),
    )


def test_read_taxonomy_yaml_converts_numeric_and_boolean_fields(read_file):
    content = (
        "min_confidence: 0.7\nmax_depth: 2\nclean_text: false\n"
        "labels:\n- {name: Rest, fallback: yes}\n- {name: Other, fallback: False, exclude: [No, 010]}\n"
    )
    labels = [Label(name="Rest", fallback=True), Label(name="Other", fallback=False, exclude=("No", "010"))]
    assert read_file("a.yaml", content) == Taxonomy(labels=labels, min_confidence=0.7, max_depth=2, clean_text=False)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("refunds, returns; gift cards", ("refunds", "returns", "gift cards")),
        ("Hi, where is my refund?|returns,vouchers", ("Hi, where is my refund?", "returns", "vouchers")),
        ("refunds\nreturns\n", ("refunds", "returns")),
        (",", ()),
    ],
)
def test_read_taxonomy_exclude_column_splits_phrases_but_not_sentences(read_file, cell, expected):
    assert read_file("a.csv", f'Name,Exclusions\nBilling,"{cell}"\n').labels[0].exclude == expected


def test_read_taxonomy_fallback_column_converts_flags(read_file):
    taxonomy = read_file("a.csv", "name,fallback\nA,TRUE\nB,Yes\nC,x\nD,1\nE,FALSE\nF,no\nG,0\nH,\n")
    assert [label.fallback for label in taxonomy.labels] == [True] * 4 + [False] * 3 + [None]


def test_read_taxonomy_workbook_converts_boolean_cells(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Name", "Fallback"], ["Rest", True], ["Other", False]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert [label.fallback for label in read_taxonomy(tmp_path / "a.xlsx").labels] == [True, False]


@pytest.mark.parametrize("column", ["Included", "Excluded", "Callback"])
def test_read_taxonomy_column_resembling_field_is_ignored(read_file, column):
    assert read_file("a.csv", f"name,{column}\nA,yes\n").labels == (Label(name="A"),)


def test_read_taxonomy_workbook_converts_numeric_ids(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Our topics"], [], ["ID", "Name", "Parent", "Threshold"], [1, "Trade"], [2, "Oil", 1, 0.7]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    taxonomy = read_taxonomy(tmp_path / "a.xlsx")
    assert list_labels(taxonomy) == [("1", "Trade", None), ("2", "Oil", "1")]
    assert taxonomy.labels[1].threshold == 0.7


def test_read_taxonomy_skos_reparents_children_of_retired_concepts(read_file):
    def build_concept(code, name, broader=None, **extra_fields):
        links = {"broader": [f"urn:x:{broader}"]} if broader else {}
        return {
            "uri": f"urn:x:{code}",
            "qcode": f"x:{code}",
            "prefLabel": {"de": "-", "en-GB": name},
            **links,
            **extra_fields,
        }

    concepts = [
        build_concept(1, "transport", definition={"en-GB": "Moving people and goods"}),
        build_concept(2, "airships", 1, retired="2020-01-01"),
        build_concept(3, "balloons", 2),
    ]
    taxonomy = read_file("a.json", json.dumps({"uri": "urn:x", "conceptSet": concepts}))
    assert list_labels(taxonomy) == [("x:1", "transport", None), ("x:3", "balloons", "x:1")]
    assert taxonomy.labels[0].description == "Moving people and goods"


def test_read_taxonomy_tuned_file_keeps_version(read_file):
    tuned = {"model": "m@1", "labels": {"A": {"wording": "ab", "weights": "AAAA", "scale": 0.123456789, "bias": -1.5}}}
    taxonomy = parse_taxonomy({"labels": ["A"], "tuned": tuned})
    assert read_file("a.json", taxonomy.to_json()).version == taxonomy.version


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.txt", " \n", "is empty"),
        ("a.txt", "Sport, Arts, Oil", "line of its own"),
        ("a.txt", "Tea\nCafé".encode("cp1252"), "line 2: .*UTF-8"),
        ("a.txt", "1\tSport\n2\tArts", "column called name"),
        ("a.txt", "A\n" + "x" * 400, "line 2, name"),
        ("a.txt", "\n".join(map(str, range(limits.MAX_LABELS + 1))), f"{limits.MAX_LABELS:,}"),
        ("a.csv", "1,Sport\n2,Arts\n3\n", "column called name"),
        ("a.csv", "Sport\nArts\nOil,Trade\n", "line 3 has several cells.*column called name"),
        ("a.csv", "id,name\n", "0 labels"),
        ("a.csv", "id,name\n1,A\n2,\n", "line 3 has no name"),
        ("a.csv", "id,name\n1,Arts, culture\n", "line 2 has more cells"),
        ("a.csv", 'id,name\n1,"Arts\n2,Oil\n', "line 2: A quotation mark"),
        ("a.csv", "id,name,parnet\n1,A,\n", "'parnet'.*'parent'"),
        ("a.csv", "topic,category\nOil,Trade\n", "'topic' and 'category'"),
        ("a.csv", "Title\n\nid,name\n1,A\n1,B\n", "line 5, id: '1' is used twice"),
        ("a.csv", "id,name,parent\n1,A,\n2,B,9\n", "line 3, parent: '2' has the unknown parent '9'"),
        ("a.csv", "id,name,parent\n1,A,\n2,B,1.0\n", "line 3, parent: '2' has the unknown parent '1.0'"),
        ("a.csv", "id,name,parent\n1,A,2\n2,B,1\n", "line 2, parent: .* cycle"),
        ("a.csv", "id,name,parent\n1,A,\n2,A,\n3,B,A\n", "line 4: several labels are named 'A'"),
        ("a.csv", "name,threshold\nA,60%\n", "line 2, threshold"),
        ("a.json", '{"labels": ["A",\n]}', "not JSON.* line [12]"),
        ("a.json", '{"labels": ["A"], "labels": ["B"]}', "'labels' twice"),
        ("a.json", '{"labels": [{"name": "A", "parnet": "B"}]}', r"a.json: labels\[0\].parnet: unknown field"),
        ("a.json", '{"labels": ["A"], "format_version": 3}', "reads version 2"),
        ("a.csv", "name,fallback\nA,maybe\n", "line 2, fallback"),
        ("a.csv", "name,parent,fallback\nA,,yes\nB,A,\n", "line 2, fallback: 'A' has children"),
        ("a.csv", "name,exclude\nA,\nB,Yes\n", "line 3, exclude: 'Yes' is a flag"),
        ("a.csv", "name,exlude\nA,B\n", "'exlude'.*'exclude'"),
        ("a.yaml", "labels: [A]\nclean_text: sometimes", "clean_text"),
        ("a.yaml", "labels: [A]\nmax_depth: 1.5", "max_depth"),
        ("a.json", '{"conceptSet": [{"uri": "x"}]}', "prefLabel"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.yaml", "labels:\n- A\n - B: [", "not YAML.* line 3"),
        ("a.yaml", "labels:\n- name: A\n  name: B", "'name' twice"),
        ("a.yaml", "labels: [!!python/name:os.getcwd '']", "not YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_read_taxonomy_invalid_file_reports_cause(read_file, filename, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_file(filename, content)


def test_read_taxonomy_oversized_file_reports_limit(read_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TAXONOMY_BYTES", 100)
    with pytest.raises(InvalidInputError, match="limit of 100 bytes"):
        read_file("a.txt", "label\n" * 100)
