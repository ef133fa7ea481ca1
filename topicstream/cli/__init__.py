"""The command line entry point: registers the commands, configures the process and prints errors."""

import io
import logging
import sys
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Annotated, Any, NoReturn, override

import typer
from pydantic import ValidationError
from typer.core import TyperCommand

from topicstream.cli.commands import (
    baseline,
    calibrate,
    classify,
    demo,
    evaluate,
    replay,
    send,
    tail,
    taxonomy,
    train,
    tuning,
    wiki,
    worker,
)
from topicstream.cli.environment import configure_openmp, load_env_file, validate_model_variables
from topicstream.cli.terminal import print_status
from topicstream.schemas.errors import TopicstreamError, format_validation_error

_TRAIN_EXTRA_MODULES = {"accelerate", "indexed_bzip2", "peft", "scipy", "sklearn"}
_LOCAL_PANEL, _KAFKA_PANEL, _MODELS_PANEL = "Without Kafka", "On Kafka", "Models"

_CommandsByName = Mapping[str, Callable[..., None]]

app = typer.Typer(
    help="Tag a stream of text with each tenant's own topics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Typer's tracebacks print local variables, which include texts and secrets
)


class _ValidatedCommand(TyperCommand):
    """Reports errors in the environment after argument parsing, so that --help and --version always work."""

    @override
    def invoke(self, ctx: Any) -> Any:
        if env_file_error := ctx.obj:
            raise env_file_error
        if "device" in ctx.params:  # every command that loads a model has --device
            validate_model_variables()
        return super().invoke(ctx)


def _add_commands(group: typer.Typer, commands: _CommandsByName, help_panel: str | None = None) -> None:
    for name, function in commands.items():
        group.command(name, cls=_ValidatedCommand, rich_help_panel=help_panel)(function)


def _add_group(name: str, help_text: str, commands: _CommandsByName, help_panel: str) -> None:
    group = typer.Typer(help=help_text, no_args_is_help=True)
    _add_commands(group, commands)
    app.add_typer(group, name=name, rich_help_panel=help_panel)


_add_commands(app, {"demo": demo.run_demo_command, "classify": classify.classify_texts}, _LOCAL_PANEL)
_add_commands(
    app,
    {
        "worker": worker.run_worker,
        "send": send.send_texts,
        "tail": tail.tail_topic,
        "replay": replay.replay_dead_letters,
    },
    _KAFKA_PANEL,
)
_add_group(
    "taxonomy",
    "Manage taxonomies. `check` and `tune` need Kafka only with --tenant.",
    {
        "put": taxonomy.put_taxonomy,
        "get": taxonomy.print_taxonomy,
        "list": taxonomy.list_taxonomies,
        "delete": taxonomy.delete_taxonomy,
        "check": tuning.check_taxonomy_file,
        "tune": tuning.tune_taxonomy_file,
    },
    _KAFKA_PANEL,
)
_add_commands(
    app,
    {"evaluate": evaluate.evaluate_models, "train": train.run_training, "calibrate": calibrate.calibrate_model},
    _MODELS_PANEL,
)
_add_group("wiki", "Build training data from Wikipedia.", {"build": wiki.build_wiki_corpus}, _MODELS_PANEL)
_add_group(
    "baseline",
    "Build the baseline models from the papers, for use with --model baseline:DIRECTORY.",
    {
        "word-vectors": baseline.build_word_vector_baseline,
        "esa": baseline.build_esa_baseline,
        "supervised": baseline.build_supervised_baseline,
        "tagger": baseline.build_tagger_baseline,
    },
    _MODELS_PANEL,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("topicstream"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    _configure_process()
    env_file_error = None
    try:
        load_env_file()  # before argument parsing, which reads the defaults of --model and --device
    except (TopicstreamError, OSError) as error:
        env_file_error = error
    try:
        app(prog_name="topicstream", obj=env_file_error)
    except TopicstreamError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ValidationError as error:
        _exit_with_error(format_validation_error(error))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA_MODULES:
            raise
        _exit_with_error(f"This command needs {error.name}. Install the training extra: pip install '.[train]'")


def _configure_process() -> None:
    configure_openmp()
    # Without a handler, Python prints every retry that aiokafka logs. Client commands report the final error instead.
    # `worker` and `demo` still log aiokafka's records, through the root handler that they install.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _exit_with_error(message: str) -> NoReturn:
    print_status(f"Error: {message}")
    sys.exit(1)
