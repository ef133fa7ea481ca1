import pytest

from topicstream import TopicstreamError
from topicstream.training.datasets.corpus import read_corpus


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("{", "line 2"),
        ('{"labels": []}', "field text"),
        ('{"text": "a"}', "no field roots or labels"),
        ('{"text": "a", "labels": "b"}', "list of strings"),
        ('{"text": "a", "labels": [], "format_version": 2}', "format 1, not 2"),
    ],
)
def test_read_corpus_invalid_row_reports_cause(tmp_path, line, expected_message):
    path = tmp_path / "corpus.jsonl"
    path.write_text('\ufeff{"text": "a", "labels": ["label"], "roots": ["root"]}\r\n' + line, encoding="utf-8")
    articles = read_corpus([path], ["roots", "labels"])
    assert next(articles).labels == ("root",)
    with pytest.raises(TopicstreamError, match=expected_message):
        next(articles)
