"""Measures the speed and memory of `topicstream wiki build` on a generated wiki, at --pages and ten times that size.

    python -m benchmarks.wiki [--pages 10000] [--sample DUMP]

The wiki approximates English Wikipedia's proportions of page types, bytes and table rows. Its articles are generated
or, with --sample, taken from a real dump, repeated and truncated to the same mean length.
"""

import argparse
import bz2
import gzip
import json
import random
import re
import resource
import string
import subprocess
import sys
import time
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import psutil

from topicstream.training.wiki.dumps import open_dumps

ENGLISH_WIKIPEDIA_PAGE_COUNT = 25_000_000
ARTICLE_CHARS = 13_000  # with redirects and category pages, the mean page is then about 4.4 kB
CATEGORY_LINKS_PER_PAGE = 9
LINK_TARGETS_PER_PAGE = 4
PROPERTIES_PER_PAGE = 2
ROOT_COUNT = 50

XML_HEADER = """<mediawiki><siteinfo><namespaces><namespace key="14">Category</namespace></namespaces></siteinfo>\n"""
PAGE_TEMPLATE = """<page><title>{title}</title><ns>{namespace}</ns><id>{id}</id>{redirect}<revision><id>{id}7</id>
<timestamp>2026-01-01T00:00:00Z</timestamp><contributor><username>Editor</username><id>{id}</id></contributor>
<model>wikitext</model><format>text/x-wiki</format><text>{text}</text><sha1>{id:031x}</sha1></revision></page>\n"""


def generate_articles(rng: random.Random) -> list[str]:
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(20_000)]
    zipf_cumulative_weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def sample_words(count: int) -> str:
        return " ".join(rng.choices(vocabulary, cum_weights=zipf_cumulative_weights, k=count))

    def generate_prose(sentence_count: int) -> str:
        return " ".join(
            f"{sample_words(6)} [[{sample_words(2)}|{sample_words(1)}]] ''{sample_words(3)}'', "
            f"[[{sample_words(1)}]] {sample_words(5)}."
            f"<ref>{{{{cite web |title={sample_words(5)} |url=https://example.org/{sample_words(1)}}}}}</ref>"
            for _ in range(sentence_count)
        )

    def generate_infobox() -> str:
        fields = (f"\n| {sample_words(1)} = [[{sample_words(2)}]] {{{{{sample_words(1)}|1}}}}" for _ in range(25))
        return "{{Infobox" + "".join(fields) + "}}"

    articles = (f"{generate_infobox()}\n{generate_prose(6)}\n== History ==\n{generate_prose(70)}" for _ in range(500))
    return [escape(article[:ARTICLE_CHARS]) for article in articles]


def read_articles(path: Path) -> list[str]:
    xml = b"".join(block for block, _ in open_dumps([path])[0].read_blocks(thread_count=1)).decode()
    texts = [text for text in re.findall(r"<text[^>]*>([^<]*)", xml) if len(text) > ARTICLE_CHARS]
    # Truncate at a line break, so that no XML entity is split.
    return [text[: text.rfind("\n", 0, ARTICLE_CHARS)] for text in texts]


def write_wiki(directory: Path, page_count: int, articles: list[str], rng: random.Random) -> list[Path]:
    """Write the dump files to `directory`. Of every ten pages, one is a category, three articles and six redirects."""
    category_count = page_count // 10
    with bz2.open(directory / "pages.xml.bz2", "wt", encoding="utf-8") as xml:
        xml.write(XML_HEADER)
        for page_id in range(page_count):
            fields = {"id": page_id, "title": f"Page {page_id}", "namespace": 0, "redirect": ""}
            if page_id % 10 == 0:
                fields |= {"title": f"Category:C{page_id // 10}", "namespace": 14, "text": "{{Main}}"}
            elif page_id % 10 <= 3:
                links = "".join(f"\n[[Category:C{rng.randrange(category_count)}]]" for _ in range(6))
                fields["text"] = articles[page_id // 10 * 3 % len(articles) - page_id % 10] + links
            else:
                fields |= {"redirect": '<redirect title="Page 1" />', "text": "#REDIRECT [[Page 1]]"}
            xml.write(PAGE_TEMPLATE.format(**fields))
        xml.write("</mediawiki>\n")

    def write_table(name: str, columns: str, rows: list[str]) -> Path:
        with gzip.open(directory / f"{name}.sql.gz", "wt", compresslevel=1) as sql:
            definitions = "".join(f"  `{column}` blob,\n" for column in columns.split())
            sql.write(f"CREATE TABLE `{name}` (\n{definitions});\n")
            for start in range(0, len(rows), 10_000):
                sql.write(f"INSERT INTO `{name}` VALUES ({'),('.join(rows[start : start + 10_000])});\n")
        return directory / f"{name}.sql.gz"

    link_rows = [
        f"{page_id},'SORT\\nKEY {page_id}','2026-01-01 00:00:00','','page',1,{rng.randrange(category_count)}"
        for page_id in range(page_count)
        for _ in range(4 if page_id % 10 == 0 else 2 * CATEGORY_LINKS_PER_PAGE if page_id % 10 <= 3 else 5)
    ]
    target_rows = [
        f"{index},{14 if index < category_count else 0},'C{index}'"
        for index in range(page_count * LINK_TARGETS_PER_PAGE)
    ]
    property_rows = [
        f"{index // PROPERTIES_PER_PAGE},'wikibase_item','Q{index}',NULL"
        for index in range(page_count * PROPERTIES_PER_PAGE)
    ]
    link_columns = "cl_from cl_sortkey cl_timestamp cl_sortkey_prefix cl_type cl_collation_id cl_target_id"
    return [
        directory / "pages.xml.bz2",
        write_table("categorylinks", link_columns, link_rows),
        write_table("linktarget", "lt_id lt_namespace lt_title", target_rows),
        write_table("page_props", "pp_page pp_propname pp_value pp_sortkey", property_rows),
    ]


def measure_build(page_count: int, articles: list[str]) -> dict[str, float]:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        dump_paths = write_wiki(directory, page_count, articles, random.Random(0))
        (directory / "roots.txt").write_text("".join(f"C{index}\n" for index in range(ROOT_COUNT)))
        command = [sys.executable, "-m", "topicstream", "wiki", "build", *dump_paths, "--roots", "roots.txt"]
        start_cpu_seconds, start_time = get_child_cpu_seconds(), time.perf_counter()
        process = psutil.Popen([*command, "--out", "corpus.jsonl.gz"], cwd=directory, stdout=subprocess.DEVNULL)
        peak_memory_bytes = peak_scratch_bytes = main_thread_seconds = 0.0
        while process.poll() is None:
            with suppress(psutil.Error, FileNotFoundError):
                memory_bytes = sum(member.memory_info().rss for member in [process, *process.children()])
                peak_memory_bytes = max(peak_memory_bytes, memory_bytes)
                for path in directory.glob("*.scratch-*/*.sqlite"):
                    peak_scratch_bytes = max(peak_scratch_bytes, path.stat().st_size)
                for thread in process.threads():
                    if thread.id == process.pid:
                        main_thread_seconds = max(main_thread_seconds, thread.user_time + thread.system_time)
            time.sleep(0.05)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            sys.exit(f"wiki build exited with status {process.returncode}")
        cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
    return {
        "pages": page_count,
        "seconds": round(seconds, 2),
        "pages_a_second": round(page_count / seconds),
        "cpu_seconds": round(cpu_seconds, 2),
        "cpu_ms_a_page": round(1000 * cpu_seconds / page_count, 4),
        "main_thread_cpu_seconds": round(main_thread_seconds, 2),
        "peak_memory_mb": round(peak_memory_bytes / 1e6),
        "scratch_mb": round(peak_scratch_bytes / 1e6),
    }


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def extrapolate_to_english_wikipedia(result: dict[str, float]) -> dict[str, float]:
    """Scale `result`, including start-up, to English Wikipedia's size. The main thread's CPU time is serial."""
    hours_per_second = ENGLISH_WIKIPEDIA_PAGE_COUNT / result["pages"] / 3600
    serial_seconds = result["main_thread_cpu_seconds"]
    parallel_seconds = result["cpu_seconds"] - serial_seconds
    return {
        "cpu_hours": round(result["cpu_seconds"] * hours_per_second, 2),
        "hours_on_16_cores": round((serial_seconds + parallel_seconds / 16) * hours_per_second, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--sample", type=Path)
    options = parser.parse_args()
    articles = read_articles(options.sample) if options.sample else generate_articles(random.Random(0))
    small_result, large_result = (measure_build(options.pages * scale, articles) for scale in (1, 10))
    results = {"1x": small_result, "10x": large_result, "english": extrapolate_to_english_wikipedia(large_result)}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
