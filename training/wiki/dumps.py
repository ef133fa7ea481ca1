"""Identify dump files and split them into blocks that can be parsed independently."""

import gzip
import re
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

import indexed_bzip2

from topicstream.schemas.errors import TopicstreamError

BLOCK_BYTES = 2**20
MAX_RECORD_BYTES = 64 * 2**20  # MediaWiki limits a page to 2 MiB
XML_KIND = "pages-articles"

# In load order: category links are joined to the pages and link targets that are already loaded.
DUMP_KINDS = (XML_KIND, "page", "page_props", "linktarget", "categorylinks")


@dataclass(frozen=True)
class Dump:
    path: Path
    kind: str  # one of `DUMP_KINDS`
    wiki: str | None  # the database name
    header: bytes  # the <siteinfo> element of an XML dump, or the CREATE TABLE statement of an SQL dump

    def read_blocks(self, thread_count: int) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of complete pages or rows, each with the count of file bytes read since the previous block."""
        is_xml = self.kind == XML_KIND
        start_marker, end_marker = (b"<page>", b"</page>") if is_xml else (b"INSERT INTO", b"\n")
        buffer, is_past_header, previous_offset = b"", False, 0
        for chunk, file_offset in _read_chunks(self.path, thread_count):
            buffer += chunk
            if not is_past_header and (start_index := buffer.find(start_marker)) >= 0:
                buffer, is_past_header = buffer[start_index:], True
            if is_past_header and (marker_index := buffer.rfind(end_marker, 0, len(buffer.rstrip()))) >= 0:
                end_index = marker_index + len(end_marker)
                yield buffer[:end_index], file_offset - previous_offset
                buffer, previous_offset = buffer[end_index:], file_offset
            if len(buffer) > MAX_RECORD_BYTES:
                raise TopicstreamError(f"{self.path} has a page or line larger than {MAX_RECORD_BYTES // 2**20} MiB.")
        last_line = buffer.rstrip().rpartition(b"\n")[2]
        if not re.search(rb"</mediawiki>$" if is_xml else rb"^--|;$", last_line):
            raise TopicstreamError(f"{self.path} is truncated. Download it again.")
        yield buffer if is_past_header and not is_xml else b"", self.path.stat().st_size - previous_offset


def open_dumps(paths: list[Path]) -> list[Dump]:
    """Identify `paths` by content, check that they form a usable dump of one wiki, and return them in load order."""
    dumps = sorted(map(_identify_dump, dict.fromkeys(paths)), key=lambda dump: DUMP_KINDS.index(dump.kind))
    if not dumps or dumps[0].kind != XML_KIND:
        raise TopicstreamError(
            "None of the files is a pages-articles XML dump, which is required for the article text."
        )
    if len(wikis := {dump.wiki for dump in dumps if dump.wiki}) > 1:
        raise TopicstreamError(f"The files come from different wikis: {', '.join(sorted(wikis))}.")
    has_link_targets = any(dump.kind == "linktarget" for dump in dumps)
    for dump in dumps:
        if dump.kind == "categorylinks" and b"`cl_to`" not in dump.header and not has_link_targets:
            raise TopicstreamError(f"{dump.path} refers to categories by ID: add the same dump's linktarget table.")
    return dumps


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Re-raise decompression, parsing and process pool errors as a `TopicstreamError` that names `path`."""
    try:
        yield
    except BrokenExecutor:
        raise TopicstreamError(
            f"A worker process was killed while parsing {path}. If it ran out of memory, lower --jobs."
        ) from None
    except (EOFError, ParseError, RuntimeError, ValueError, gzip.BadGzipFile, zlib.error) as error:
        raise TopicstreamError(f"{path} is corrupt or truncated ({error}). Download it again.") from None


def _identify_dump(path: Path) -> Dump:
    with translate_parse_errors(path), closing(_read_chunks(path, thread_count=1)) as chunks:
        first_chunk = next(chunks, (b"", 0))[0]
    if b"<mediawiki" in first_chunk[:1000] and (siteinfo := re.search(rb"<siteinfo>.*?</siteinfo>", first_chunk, re.S)):
        kind, header = XML_KIND, siteinfo[0]
        wiki_match = re.search(rb"<dbname>(\w+)", header)
    elif (table := re.search(rb"CREATE TABLE `(\w+)` \(.*?\n\)", first_chunk, re.S)) and table[
        1
    ].decode() in DUMP_KINDS:
        kind, header = table[1].decode(), table[0]
        wiki_match = re.search(rb"Database: (\w+)", first_chunk[: table.start()])
    else:
        table_names = ", ".join(DUMP_KINDS[1:])
        raise TopicstreamError(f"{path} is neither a MediaWiki XML dump nor one of the tables {table_names}.")
    return Dump(path, kind, wiki_match[1].decode() if wiki_match else None, header)


def _read_chunks(path: Path, thread_count: int) -> Generator[tuple[bytes, int], None, None]:
    """Yield decompressed chunks of `path`, each with the current offset in the compressed file."""
    with ExitStack() as stack:
        raw_file = stack.enter_context(path.open("rb"))
        if path.suffix == ".bz2":
            # Unlike the standard library's bz2, indexed_bzip2 decompresses a single file on several threads.
            bzip2_file = stack.enter_context(indexed_bzip2.open(str(path), parallelization=thread_count))
            while chunk := bzip2_file.read(BLOCK_BYTES):
                yield chunk, bzip2_file.tell_compressed() // 8
        else:
            file = stack.enter_context(gzip.open(raw_file)) if path.suffix == ".gz" else raw_file
            while chunk := file.read(BLOCK_BYTES):
                yield chunk, raw_file.tell()
