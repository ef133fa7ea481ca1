"""Build a corpus from dump files: load the pages and tables, select the roots, and label the articles."""

import gzip
import multiprocessing
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from topicstream.schemas.errors import TopicstreamError
from topicstream.training.datasets.corpus import Article, serialize_article
from topicstream.training.wiki.dumps import XML_KIND, Dump, open_dumps, translate_parse_errors
from topicstream.training.wiki.labelling import NearestRootIndex
from topicstream.training.wiki.pages import parse_pages
from topicstream.training.wiki.roots import find_roots
from topicstream.training.wiki.site import CATEGORY_NAMESPACE, SiteInfo
from topicstream.training.wiki.store import DISAMBIGUATION_SWITCH, HIDDEN_CATEGORY_SWITCH, RowBatch, WikiStore
from topicstream.training.wiki.tables import parse_table

ProgressCallback = Callable[[str, int, int], None]  # stage, completed count, total count

# For partial English dumps, which lack the template pages that contain `DISAMBIGUATION_SWITCH`.
_DISAMBIGUATION_TEMPLATES = ["Disambiguation", "Disambig", "Disamb", "Dab", "Geodis", "Hndis"]
# For smaller inputs, starting worker processes takes longer than it saves.
_PROCESS_POOL_THRESHOLD_BYTES = 4 * 2**20


@dataclass(frozen=True)
class BuildSummary:
    page_count: int
    article_count: int
    labelled_count: int
    label_counts: Counter[str]
    unused_roots: list[str]


def build_corpus(
    paths: list[Path],
    output_path: Path,
    *,
    roots: list[str] | None = None,
    root_category: str | None = None,
    max_depth: int = 2,
    skip_pattern: re.Pattern[str] | None = None,
    job_count: int = 1,
    report_progress: ProgressCallback = lambda stage, completed_count, total_count: None,
) -> BuildSummary:
    """Build a corpus from the dumps at `paths` and write it to `output_path`.

    Hidden categories and categories that match `skip_pattern` are ignored, unless they are in `roots`.
    """
    dumps = open_dumps(paths)
    if output_path.is_dir() or (output_path.exists() and any(map(output_path.samefile, paths))):
        raise TopicstreamError(f"--out {output_path} is a directory or one of the dumps. Specify another file.")
    with translate_parse_errors(dumps[0].path):
        site = SiteInfo.from_xml(dumps[0].header)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    # The scratch directory is next to `output_path`, because the system's temporary directory is often small or in RAM.
    with (
        TemporaryDirectory(prefix=f"{output_path.name}.scratch-", dir=output_path.parent) as scratch_directory,
        closing(WikiStore(Path(scratch_directory, "wiki.sqlite"))) as store,
    ):
        page_count = _load_dumps(dumps, site, store, job_count, report_progress)

        report_progress("Walking the category graph", 0, 0)
        store.build_category_graph()
        if not any(dump.kind == "page_props" for dump in dumps):
            store.infer_switch(DISAMBIGUATION_SWITCH, _DISAMBIGUATION_TEMPLATES)
            store.infer_switch(HIDDEN_CATEGORY_SWITCH, ["Hidden category"])
        hidden_categories = store.get_hidden_categories().union(store.get_subcategories("Hidden categories"))
        explicit_roots = {site.normalize_title(root, CATEGORY_NAMESPACE) for root in roots or ()}

        def is_topic(category: str) -> bool:
            is_ignored = category in hidden_categories or (skip_pattern and skip_pattern.fullmatch(category))
            return category in explicit_roots or not is_ignored

        parent_category = root_category and site.normalize_title(root_category, CATEGORY_NAMESPACE)
        selected_roots = explicit_roots or find_roots(store, parent_category, is_topic)
        root_index = NearestRootIndex(
            selected_roots, lambda category: filter(is_topic, store.get_subcategories(category)), max_depth
        )

        temporary_path = Path(scratch_directory, f"corpus{output_path.suffix}")
        article_count, labelled_count, label_counts = _write_corpus(
            temporary_path, store, root_index, is_topic, report_progress
        )
        if not labelled_count:
            raise TopicstreamError(
                f"None of the {article_count:,} articles is within --depth {max_depth} of a root such as"
                f" {min(selected_roots)!r}. Roots must be category names in the dump's language, one per line."
            )
        temporary_path.replace(output_path)
    unused_roots = sorted(set(selected_roots).difference(label_counts))
    return BuildSummary(page_count, article_count, labelled_count, label_counts, unused_roots)


def _load_dumps(
    dumps: list[Dump], site: SiteInfo, store: WikiStore, job_count: int, report_progress: ProgressCallback
) -> int:
    """Parse `dumps` in up to `job_count` processes, add the rows to `store` in order, and return the page count."""
    total_bytes = sum(dump.path.stat().st_size for dump in dumps)
    page_count = completed_bytes = 0
    with _create_executor(job_count, total_bytes) as executor:
        for dump in dumps:
            parse_block = partial(parse_pages, site) if dump.kind == XML_KIND else partial(parse_table, dump)
            with translate_parse_errors(dump.path):
                # Without `buffersize`, `map` would read the entire dump into memory first.
                for batch, byte_count in executor.map(
                    partial(_parse_sized_block, parse_block), dump.read_blocks(job_count), buffersize=4 * job_count
                ):
                    store.insert_batch(batch)
                    page_count += batch.page_count
                    completed_bytes += byte_count
                    report_progress("Reading the dumps", completed_bytes, total_bytes)
    return page_count


def _create_executor(job_count: int, input_bytes: int) -> Executor:
    if job_count > 1 and input_bytes > _PROCESS_POOL_THRESHOLD_BYTES:
        # Forking is unsafe, because the decompressor and the progress bar run threads.
        return ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn"))
    return ThreadPoolExecutor(1)


def _parse_sized_block(
    parse_block: Callable[[bytes], RowBatch], sized_block: tuple[bytes, int]
) -> tuple[RowBatch, int]:
    """Parse the block in `sized_block`, and pass its byte count through for progress reporting."""
    block, byte_count = sized_block
    return parse_block(block), byte_count


def _write_corpus(
    path: Path,
    store: WikiStore,
    root_index: NearestRootIndex,
    is_topic: Callable[[str], bool],
    report_progress: ProgressCallback,
) -> tuple[int, int, Counter[str]]:
    """Write the labelled articles to `path`. Return the article count, the labelled count and each label's count."""
    article_count, labelled_count, label_counts = store.count_articles(), 0, Counter[str]()
    with gzip.open(path, "wb", compresslevel=3) if path.suffix == ".gz" else path.open("wb") as file:
        for completed_count, (title, lead, categories) in enumerate(store.iterate_articles(), 1):
            if labels := root_index.get_nearest_roots(categories):
                labelled_count += 1
                label_counts.update(labels)
                topic_categories = tuple(sorted(filter(is_topic, categories)))
                file.write(serialize_article(Article(lead, tuple(labels), title, topic_categories)))
            if completed_count % 1000 == 0 or completed_count == article_count:
                report_progress("Writing the corpus", completed_count, article_count)
    return article_count, labelled_count, label_counts
