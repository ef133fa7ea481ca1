import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.commands import invoke_cli
from tests.training.wiki.sample_dumps import EXPECTED_LABELS, PAGES, build_sql_dump, build_xml_dump
from topicstream.schemas.errors import TopicstreamError
from topicstream.training.wiki import download

XML_FILENAME = "testwiki-20260101-pages-articles.xml"
XML_URL_PATH = f"/testwiki/20260101/{XML_FILENAME}"
XML_DUMP = build_xml_dump(PAGES)
LINKS_DUMP = gzip.compress(build_sql_dump("categorylinks", "cl_from cl_to", [(9, "Sports")]))


def build_status_file(status="done", xml_filename=XML_FILENAME):
    file_by_job = {"articlesdump": (xml_filename, XML_DUMP), "categorylinkstable": ("links.sql.gz", LINKS_DUMP)}
    jobs = {
        job: {"status": status, "files": {name: {"size": len(content), "sha1": hashlib.sha1(content).hexdigest()}}}
        for job, (name, content) in file_by_job.items()
    }
    return json.dumps({"jobs": jobs}).encode()


class FakeMirror(HTTPServer):
    """Serves dumps in the layout of dumps.wikimedia.org."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.supports_ranges = True
        self.max_response_bytes = None  # the connection closes after this many bytes of the XML dump
        self.start_offsets = []  # of each response for the XML dump
        self.files = {
            "/testwiki/": b'<a href="20251201/"><a href="20260101/"><a href="20260120/"><a href="20260201/">',
            "/testwiki/20260120/dumpstatus.json": build_status_file("in-progress"),
            "/testwiki/20260101/dumpstatus.json": build_status_file(),
            "/testwiki/20260101/links.sql.gz": LINKS_DUMP,
            XML_URL_PATH: XML_DUMP,
        }


class MirrorRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        if (content := mirror.files.get(self.path)) is None:
            self.send_error(404)
            return
        start_offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if mirror.supports_ranges else 0
        body = content[start_offset:]
        self.send_response(206 if start_offset else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.path == XML_URL_PATH:
            mirror.start_offsets.append(start_offset)
            body = body[: mirror.max_response_bytes]
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def backoff_seconds(monkeypatch):
    """Record the delay before each retry instead of sleeping."""
    delays = []
    monkeypatch.setattr(download, "Retrying", partial(download.Retrying, sleep=delays.append))
    return delays


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeMirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def download_from_mirror(mirror, output_directory, wiki="testwiki", date=None):
    return download.download_dump(wiki, output_directory, mirror=mirror.url, date=date, report_progress=lambda *_: None)


def test_build_with_wiki_option_downloads_latest_finished_dump_once(mirror, tmp_path):
    corpus_path = tmp_path / "corpus.jsonl"
    download_options = ["--wiki", "testwiki", "--mirror", mirror.url, "--downloads", tmp_path / "dumps"]
    for _ in range(2):
        invoke_cli("wiki", "build", *download_options, "--root-category", "Topics", "--out", corpus_path)
    rows = map(json.loads, corpus_path.read_text().splitlines())
    assert {row["title"]: row["labels"] for row in rows} == EXPECTED_LABELS | {"Prism": ["Sports"]}
    assert mirror.start_offsets == [0]


def test_download_after_dropped_connection_resumes_at_current_offset(mirror, tmp_path, backoff_seconds):
    mirror.max_response_bytes = 200
    assert download_from_mirror(mirror, tmp_path)[0].read_bytes() == XML_DUMP
    assert mirror.start_offsets == list(range(0, len(XML_DUMP), 200))
    assert set(backoff_seconds) == {2}


@pytest.mark.parametrize(("supports_ranges", "expected_offset"), [(True, 500), (False, 0)])
def test_download_with_partial_file_resumes_if_server_supports_ranges(
    mirror, tmp_path, supports_ranges, expected_offset
):
    mirror.supports_ranges = supports_ranges
    (tmp_path / f"{XML_FILENAME}.part").write_bytes(XML_DUMP[:500])
    assert download_from_mirror(mirror, tmp_path)[0].read_bytes() == XML_DUMP
    assert mirror.start_offsets == [expected_offset]


def test_download_with_checksum_mismatch_deletes_file(mirror, tmp_path):
    mirror.files[XML_URL_PATH] = XML_DUMP.replace(b"Light", b"Night")
    with pytest.raises(TopicstreamError, match="does not match its checksum"):
        download_from_mirror(mirror, tmp_path)
    assert not list(tmp_path.iterdir())


def test_download_without_progress_fails_after_max_attempts(mirror, tmp_path, backoff_seconds):
    mirror.max_response_bytes = 0
    with pytest.raises(TopicstreamError, match="again to resume"):
        download_from_mirror(mirror, tmp_path)
    assert len(mirror.start_offsets) == download.MAX_ATTEMPTS_WITHOUT_PROGRESS
    assert backoff_seconds == [2, 4, 8, 16]


def test_download_missing_file_is_not_retried(mirror, tmp_path, backoff_seconds):
    del mirror.files[XML_URL_PATH]
    with pytest.raises(TopicstreamError, match=f"{XML_FILENAME} returned HTTP 404"):
        download_from_mirror(mirror, tmp_path)
    assert backoff_seconds == []


def test_download_rejects_filename_with_path_traversal(mirror, tmp_path):
    mirror.files["/testwiki/20260101/dumpstatus.json"] = build_status_file(xml_filename="../outside.xml")
    with pytest.raises(TopicstreamError, match="not a valid dump status file"):
        download_from_mirror(mirror, tmp_path)


@pytest.mark.parametrize(
    ("wiki", "date", "expected_message"),
    [
        ("nowiki", None, "returned HTTP 404"),
        ("testwiki", "20260120", "no finished dump"),
        ("de.wiki", None, "database name"),
    ],
)
def test_download_unavailable_dump_reports_cause(mirror, tmp_path, wiki, date, expected_message):
    with pytest.raises(TopicstreamError, match=expected_message):
        download_from_mirror(mirror, tmp_path, wiki, date)
