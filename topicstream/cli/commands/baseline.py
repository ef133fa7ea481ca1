"""`baseline`: build the baseline models that the two papers compare against."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicstream.cli.datasets import DatasetTaxonomyOption, read_datasets
from topicstream.cli.options import InputFormatOption, TextColumnOption
from topicstream.cli.progress import ProgressBar
from topicstream.cli.terminal import escape_control_characters
from topicstream.files.datasets import find_datasets
from topicstream.schemas.errors import TopicstreamError

if TYPE_CHECKING:
    from topicstream.training.baselines.baseline import Baseline

_VECTORS_HELP = "Word vectors in word2vec's text or binary (.bin) format, optionally gzipped."
_DEFAULT_VOCABULARY_SIZE = 200_000

OutputDirectoryOption = Annotated[Path, typer.Option("--out", file_okay=False, help="The output directory.")]
CorporaArgument = Annotated[
    list[Path],
    typer.Argument(metavar="CORPORA", exists=True, dir_okay=False, help="Corpus files in the format of `train`."),
]
VectorsOption = Annotated[Path, typer.Option("--vectors", exists=True, dir_okay=False, help=_VECTORS_HELP)]
VocabularySizeOption = Annotated[
    int, typer.Option("--words", min=1, help="The number of words to read from the start of the vectors file.")
]


def build_word_vector_baseline(
    vectors_path: Annotated[Path, typer.Argument(metavar="VECTORS", exists=True, dir_okay=False, help=_VECTORS_HELP)],
    output_directory: OutputDirectoryOption,
    vocabulary_size: VocabularySizeOption = _DEFAULT_VOCABULARY_SIZE,
) -> None:
    """Build a model that scores by the cosine similarity of mean word vectors."""
    from topicstream.training.baselines.word_vectors import read_word2vec

    _save_baseline(read_word2vec(vectors_path, vocabulary_size).subtract_mean(), output_directory)


def build_esa_baseline(corpus_paths: CorporaArgument, output_directory: OutputDirectoryOption) -> None:
    """Build an Explicit Semantic Analysis model from the articles of a corpus."""
    from topicstream.training.baselines.esa import index_corpus
    from topicstream.training.datasets.corpus import read_corpus

    _save_baseline(index_corpus(read_corpus(corpus_paths)), output_directory)


def build_supervised_baseline(
    dataset_path: Annotated[
        Path, typer.Argument(metavar="PATH", exists=True, help="One labelled file or dataset, as for `evaluate`.")
    ],
    vectors_path: VectorsOption,
    output_directory: OutputDirectoryOption,
    held_out_count: Annotated[
        int,
        typer.Option("--hold-out", min=0, help="Hold out the N rows that `evaluate --limit N` scores."),
    ],
    taxonomy_path: DatasetTaxonomyOption = None,
    vocabulary_size: VocabularySizeOption = _DEFAULT_VOCABULARY_SIZE,
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Fit a classifier on labelled rows of the target task."""
    from topicstream.training.baselines.supervised import fit_supervised
    from topicstream.training.baselines.word_vectors import read_word2vec

    if len(candidates := find_datasets(dataset_path)) > 1:
        raise TopicstreamError(
            f"{dataset_path} contains {len(candidates)} datasets. Pass one, such as {candidates[0].texts_path.parent}."
        )
    [dataset] = read_datasets(
        [dataset_path],
        taxonomy_path=taxonomy_path,
        held_out_count=held_out_count,
        text_column=text_column,
        input_format=input_format,
    )
    _save_baseline(fit_supervised(dataset, read_word2vec(vectors_path, vocabulary_size)), output_directory)


def build_tagger_baseline(
    corpus_paths: CorporaArgument,
    vectors_path: VectorsOption,
    output_directory: OutputDirectoryOption,
    architecture: Annotated[int, typer.Option(min=1, max=3, help="The architecture's number in the paper.")] = 3,
    step_count: Annotated[
        int, typer.Option("--steps", min=1, help="The number of steps, each with 64 positive and 64 random pairs.")
    ] = 4000,
    vocabulary_size: VocabularySizeOption = _DEFAULT_VOCABULARY_SIZE,
) -> None:
    """Train a network from "Train Once, Test Anywhere", and print its accuracy on held-out texts and unseen tags."""
    from topicstream.training.baselines.tagger_training import train_tagger
    from topicstream.training.baselines.word_vectors import read_word2vec
    from topicstream.training.datasets.corpus import read_corpus

    with ProgressBar("Training", step_count) as bar:
        articles, vectors = read_corpus(corpus_paths), read_word2vec(vectors_path, vocabulary_size)
        model, held_out_result, unseen_result = train_tagger(
            articles, vectors, architecture, step_count, bar.add_progress
        )
    for title, result in (("Held-out texts", held_out_result), ("Unseen tags", unseen_result)):
        print(f"{title}: {result.accuracy:.1%} of {result.pair_count:,} pairs over {result.tag_count:,} tags.")
    _save_baseline(model, output_directory)


def _save_baseline(model: "Baseline", output_directory: Path) -> None:
    from topicstream.training.baselines.storage import write_baseline

    write_baseline(model, output_directory)
    print(escape_control_characters(f"Use it with --model baseline:{output_directory}"))
