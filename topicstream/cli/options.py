"""Options and arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from topicstream.cli.output import OutputFormat
from topicstream.files.texts import TextFormat
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL

_TAXONOMY_HELP = "The taxonomy file: JSON, YAML, CSV, TSV, xlsx, or one label or label path per line."


class SelectionMode(StrEnum):
    MULTI = "multi"
    SINGLE = "single"


ModelOption = Annotated[
    str,
    typer.Option(
        "--model",
        envvar="TOPICSTREAM_MODEL",
        help=f"{FAST_MODEL}, {PAIR_MODEL}, {CASCADE_MODEL}, a model directory or a Hugging Face model id.",
    ),
]
DeviceOption = Annotated[
    str, typer.Option("--device", envvar="TOPICSTREAM_DEVICE", help="auto (CUDA if available), cpu, cuda or cuda:N.")
]

TaxonomyFileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, allow_dash=True, help=_TAXONOMY_HELP)
]
TaxonomyFileOption = Annotated[
    Path | None, typer.Option("--taxonomy", exists=True, dir_okay=False, allow_dash=True, help=_TAXONOMY_HELP)
]

TextFileArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="The input file: JSON Lines, CSV, TSV, xlsx or one text per line. The default is standard input.",
    ),
]
TextColumnOption = Annotated[
    str | None, typer.Option("--text-column", help="The column or field that contains the text.", show_default="text")
]
InputFormatOption = Annotated[
    TextFormat | None, typer.Option("--input-format", help="The format of the texts. Overrides format detection.")
]
OutputFormatOption = Annotated[
    OutputFormat | None,
    typer.Option("--format", help="The output format.", show_default="table on a terminal, else jsonl"),
]
