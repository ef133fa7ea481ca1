"""`wiki build`: build a training corpus from Wikimedia dumps."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from topicstream.cli.progress import ProgressBar
from topicstream.cli.terminal import escape_control_characters, print_status
from topicstream.schemas.errors import TopicstreamError

# These categories contain nearly every biography regardless of its topic, so they would assign all to one root.
_DEFAULT_SKIP_PATTERN = r"Living people|Possibly living people|.+ (births|deaths)|(Year|Date|Place) of (birth|death) .+"


def build_wiki_corpus(
    output_path: Annotated[
        Path, typer.Option("--out", help="The output corpus: JSON Lines, gzipped if the name ends in .gz.")
    ],
    dump_paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DUMPS",
            help="pages-articles XML files, and any of the tables page, page_props, categorylinks and linktarget.",
            show_default=False,
        ),
    ] = None,
    roots_path: Annotated[Path | None, typer.Option("--roots", help="A file of root categories, one per line.")] = None,
    root_category: Annotated[str | None, typer.Option(help="Use this category's subcategories as the roots.")] = None,
    max_depth: Annotated[
        int, typer.Option("--depth", min=0, max=100, help="The maximum subcategory depth below a root.")
    ] = 2,
    skip_regex: Annotated[
        str,
        typer.Option("--skip-categories", help="Ignore categories whose full name matches this regular expression."),
    ] = _DEFAULT_SKIP_PATTERN,
    wiki_name: Annotated[
        str | None, typer.Option("--wiki", help="Download the dump of this wiki, such as simplewiki.")
    ] = None,
    date: Annotated[str | None, typer.Option(help="The dump's date as YYYYMMDD.", show_default="latest")] = None,
    mirror_url: Annotated[
        str, typer.Option("--mirror", help="The base URL for downloads.")
    ] = "https://dumps.wikimedia.org",
    download_directory: Annotated[Path, typer.Option("--downloads", help="The directory for downloaded files.")] = Path(
        "dumps"
    ),
    job_count: Annotated[
        int | None, typer.Option("--jobs", min=1, help="The number of CPU cores to use.", show_default="all")
    ] = None,
) -> None:
    """Label each article's lead section with its nearest root categories.

    With neither --roots nor --root-category, the roots are the categories on Wikipedia:Contents/Categories.
    """
    from topicstream.training.wiki.build import build_corpus
    from topicstream.training.wiki.download import download_dump
    from topicstream.training.wiki.roots import read_roots

    if bool(dump_paths) == bool(wiki_name):
        raise TopicstreamError("Pass either dump files or --wiki NAME.")
    if roots_path and root_category:
        raise TopicstreamError("Pass --roots or --root-category, not both.")
    try:
        skip_pattern = re.compile(skip_regex)
    except re.error as error:
        raise TopicstreamError(f"--skip-categories {skip_regex!r} is not a regular expression: {error}.") from None
    roots = read_roots(roots_path) if roots_path else None

    with _raise_interrupt_on_sigterm(), _open_progress_reporter() as report_progress:
        if wiki_name:
            dump_paths = download_dump(
                wiki_name, download_directory, mirror=mirror_url, date=date, report_progress=report_progress
            )
        summary = build_corpus(
            dump_paths or [],
            output_path,
            roots=roots,
            root_category=root_category,
            max_depth=max_depth,
            skip_pattern=skip_pattern,
            job_count=job_count or os.process_cpu_count() or 1,
            report_progress=report_progress,
        )

    if unused_roots := summary.unused_roots:
        root_names = ", ".join(unused_roots[:10]) + (", ..." if len(unused_roots) > 10 else "")
        print_status(f"Roots that label no article ({len(unused_roots):,}): {root_names}")
    top_labels = ", ".join(f"{label} ({count:,})" for label, count in summary.label_counts.most_common(5))
    for line in (
        f"Read {summary.page_count:,} pages. "
        f"Wrote {summary.labelled_count:,} of {summary.article_count:,} articles to {output_path}.",
        f"Labels: {len(summary.label_counts):,}. Most frequent: {top_labels}.",
    ):
        print(escape_control_characters(line))


@contextmanager
def _raise_interrupt_on_sigterm() -> Iterator[None]:
    """Handle SIGTERM like Ctrl-C, so that the child processes exit and gigabytes of temporary files are deleted."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def _open_progress_reporter() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback that updates a progress bar or, without a terminal, prints a line per 10% of each stage."""
    with ProgressBar("Starting") as bar:
        last_reported = "", 0

        def report_progress(stage: str, completed: int, total: int) -> None:
            nonlocal last_reported
            bar.set_progress(completed, total, stage)
            decile = 10 * completed // max(total, 1)
            if not bar.is_visible and (stage, decile) != last_reported:
                print_status(f"{stage}: {10 * decile}%" if total else stage)
            last_reported = stage, decile

        yield report_progress
