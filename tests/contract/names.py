"""Collect the public names of the installed code. Each function returns a set of strings."""

import dataclasses
import inspect
import json
import runpy
from hashlib import sha256
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import yaml
from prometheus_client.parser import text_string_to_metric_families
from pydantic_settings import BaseSettings
from safetensors import safe_open
from typer.main import get_command

import topicstream
from tests.contract.cli import invoke_cli, parse_json_lines
from tests.contract.samples import BUNDLED_MODEL_NAMES, SAMPLES_DIRECTORY
from topicstream.cli import app

_CORPUS = SAMPLES_DIRECTORY / "corpus.jsonl.gz"
_LABELLED_TEXTS = SAMPLES_DIRECTORY / "inputs" / "labelled.jsonl"
_TAXONOMY = SAMPLES_DIRECTORY / "taxonomies" / "flat.json"
_BASELINE = f"baseline:{SAMPLES_DIRECTORY / 'baselines' / 'word-vectors'}"


def collect_key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. The items of a list share the list's path."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    nested = (collect_key_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {f"{prefix}{key}" for key in value}.union(*nested)


def collect_python_api():
    names = {name for name in topicstream.__all__ if getattr(topicstream, name)}
    methods = [getattr(topicstream.Classifier, name) for name in ("classify", "scores", "prepare")]
    for function in (topicstream.Classifier, *methods, topicstream.read_taxonomy):
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            names.add(f"{function.__qualname__}({parameter.name}{default}) {parameter.kind.name} at index {index}")
    for model in (topicstream.Taxonomy, topicstream.Label):
        names |= {f"{model.__name__}.{name}" for name in model.model_fields}
    for dataclass in (topicstream.Result, topicstream.Topic):
        names |= {f"{dataclass.__name__}.{field.name}" for field in dataclasses.fields(dataclass)}
    return names


def collect_settings():
    # Each invalid value makes `worker` import its settings classes and fail before it opens a connection.
    invalid_values = {"TOPICSTREAM_BOOTSTRAP_SERVERS": "://", "TOPICSTREAM_PARTITIONS": "0"}
    invoke_cli("worker", environment=invalid_values, expect_error=True)
    names, classes = set(), [BaseSettings]
    while classes:
        settings = classes.pop()
        classes += settings.__subclasses__()
        if settings.__module__.startswith("topicstream."):
            for name, field in settings.model_fields.items():
                variable = (field.validation_alias or settings.model_config["env_prefix"] + name).upper()
                names.add(variable)
                # A changed default would move a deployment to other topics or another consumer group.
                if variable.endswith(("_TOPIC", "_GROUP_ID")):
                    names.add(f"{variable}={field.default}")
    return names


def collect_commands(command=None, prefix="topicstream"):
    """Arguments are identified by index, because a command line does not contain their names."""
    command = command or get_command(app)
    names = {prefix}
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"<argument {arguments.index(parameter)}>"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        traits = ["", *(f" accepts {choice}" for choice in parameter.type_descriptor.choices or ())]
        traits += [" is optional"] * (not parameter.required)
        traits += [" is repeatable"] * (parameter.multiple or parameter.nargs == -1)
        traits += [" is a flag"] * bool(getattr(parameter, "is_flag", False))
        traits += [f" reads {parameter.envvar}"] * bool(parameter.envvar)
        names |= {f"{prefix} {spelling}{trait}" for spelling in spellings for trait in traits}
    for name, subcommand in getattr(command, "commands", {}).items():
        names |= collect_commands(subcommand, f"{prefix} {name}")
    return names


def collect_entry_points():
    return {entry.name for entry in entry_points(group="topicstream.models") if callable(entry.load())}


def collect_generated_files():
    """Run `python -m topicstream.schemas.generate` with its writes intercepted, and return the file names."""
    with patch.object(Path, "write_text", autospec=True) as write_text, patch.dict("sys.modules") as modules:
        modules.pop("topicstream.schemas.generate", None)  # runpy warns about a module that is already imported
        runpy.run_module("topicstream.schemas.generate", run_name="__main__")
    return {call.args[0].name for call in write_text.call_args_list}


def collect_alerts(repository):
    rules = yaml.safe_load((repository / "deploy" / "prometheus" / "alerts.yml").read_text())
    return {rule["alert"] for group in rules["groups"] for rule in group["rules"] if "alert" in rule}


def collect_bundled_weights(repository):
    names = set()
    for model in BUNDLED_MODEL_NAMES:
        paths = repository.glob(f"[!.]*/**/{model}/delta.safetensors")
        [path] = [path for path in paths if path.relative_to(repository).parts[0] not in ("build", "shared")]
        names.add(f"{model} sha256 {sha256(path.read_bytes()).hexdigest()}")
        names |= {f"{model} tensor {key}" for key in read_tensor_keys(path)}
    return names


def read_tensor_keys(path):
    with safe_open(path, "numpy") as tensors:
        return sorted(tensors.keys())


def collect_evaluate_keys():
    arguments = "evaluate", _LABELLED_TEXTS, "--taxonomy", _TAXONOMY, "--model", _BASELINE, "--mode"
    return collect_key_paths([json.loads(invoke_cli(*arguments, mode)) for mode in ("single", "multi")])


def collect_classify_keys():
    output = invoke_cli("classify", _LABELLED_TEXTS, "--taxonomy", _TAXONOMY, "--model", _BASELINE)
    return collect_key_paths(parse_json_lines(output))


def collect_csv_columns():
    output = invoke_cli("classify", _LABELLED_TEXTS, "--taxonomy", _TAXONOMY, "--model", _BASELINE, "--format", "csv")
    return {f"{column} at index {index}" for index, column in enumerate(output.splitlines()[0].split(","))}


def collect_check_keys(model_directory, output_directory):
    """Return the keys and codes of `taxonomy check`, on a taxonomy that causes every kind of finding."""
    labels = [{"name": "Sports", "threshold": 0.0}, {"id": "copy", "name": "Sports", "threshold": 1.0}, "天気予報"]
    labels.append({"name": "Finance", "threshold": 1.0})  # `never_fires` is not reported for an `alike` label
    taxonomy = output_directory / "findings.json"
    taxonomy.write_text(json.dumps({"labels": labels}))
    output = invoke_cli("taxonomy", "check", taxonomy, "--texts", _LABELLED_TEXTS, "--model", model_directory)
    findings = parse_json_lines(output)
    return collect_key_paths(findings) | {f"code={finding['code']}" for finding in findings}


def collect_curve_keys(output_directory):
    options = "--recipe", "paper", "--backbone", SAMPLES_DIRECTORY / "backbone", "--steps", 1, "--device", "cpu"
    invoke_cli("train", _CORPUS, "--out", output_directory, "--curve", _LABELLED_TEXTS, "--limit", 8, *options)
    return collect_key_paths(parse_json_lines((output_directory / "curve.jsonl").read_text()))


def collect_metrics(fetch_path):
    names = set()
    for family in text_string_to_metric_families(fetch_path("/metrics")):
        for sample in family.samples:
            if sample.name.startswith("topicstream_") and not sample.name.endswith("_created"):
                labels = [f'{name}="{value}"' for name, value in sorted(sample.labels.items()) if name != "le"]
                names.add(f"{family.type} {sample.name}{{{','.join(labels)}}}")
    return names


def collect_reason_codes(fetch_path):
    families = text_string_to_metric_families(fetch_path("/metrics"))
    return {sample.labels["reason"] for family in families for sample in family.samples if "reason" in sample.labels}


def collect_openapi(fetch_path):
    document = json.loads(fetch_path("/openapi.json"))
    names = set()
    for path, operations in document["paths"].items():
        for method in operations.keys() - {"parameters"}:
            names.add(f"{method.upper()} {path} {operations[method]['operationId']}")
    for name, schema in document["components"]["schemas"].items():
        names.add(name)
        names |= {f"{name}.{key}" for option in schema.get("anyOf", [schema]) for key in option.get("properties", ())}
    return names


def collect_group_suffixes(cluster):
    groups = cluster.admin.list_consumer_groups().result().valid
    own_ids = [group.group_id for group in groups if group.group_id.startswith(cluster.group_id)]
    return {group_id.replace(cluster.group_id, "<group id>") for group_id in own_ids}


def collect_record_names(records):
    """Return the header names and the values' JSON key paths."""
    headers = {f"header {name}" for record in records for name, _ in record["headers"]}
    return headers | collect_key_paths([json.loads(record["value"]) for record in records if record["value"]])
