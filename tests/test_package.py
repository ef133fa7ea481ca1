"""The wheel, and the side effects of importing the package."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.settings import get_clean_environment

ROOT = Path(__file__).parents[1]
LAYERS = ["schemas", "scorer", "stream", "training"]

IMPORT_ALL_MODULES = """
import importlib, pkgutil, topicstream
for module in pkgutil.walk_packages(topicstream.__path__, "topicstream."):
    importlib.import_module(module.name)
"""
CAPTURE_STATE = """
import csv, gc, logging, os, signal, sys, threading, warnings
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer import fetcher

def capture_state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "environment": dict(os.environ),
        "path": list(sys.path),
        "logging": {
            logger.name: (logger.level, list(logger.handlers), list(logger.filters))
            for logger in loggers
            if isinstance(logger, logging.Logger) and (logger.level or logger.handlers or logger.filters)
        },
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
        "threads": threading.enumerate(),
        "gc": gc.get_threshold(),
        "csv": csv.field_size_limit(),
        "aiokafka": [dict(vars(AIOKafkaClient)), dict(vars(fetcher))],
    }
"""


def run_python(*arguments, **options):
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel built through an sdist, from a copy of the checkout."""
    source_directory = tmp_path_factory.mktemp("source")
    for name in ["topicstream", *LAYERS]:
        shutil.copytree(ROOT / name, source_directory / name, symlinks=True)
    for name in ["pyproject.toml", "README.md", "LICENSE"]:
        shutil.copy(ROOT / name, source_directory)
    run_python("-m", "build", "--no-isolation", cwd=source_directory)
    [path] = source_directory.glob("dist/*.whl")
    return path


@pytest.mark.slow
def test_wheel_contains_every_source_and_data_file(wheel):
    expected = {
        str(Path("topicstream", "" if name == "topicstream" else name, path.relative_to(ROOT / name)))
        for name in ["topicstream", *LAYERS]
        for path in (ROOT / name).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.download
@pytest.mark.slow
def test_installed_wheel_classifies_outside_checkout_despite_user_modules(wheel, tmp_path):
    run_python("-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run_python("-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel)
    # A path entry exposes the dependencies without running the editable install's import hook.
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for name in LAYERS:
        (tmp_path / f"{name}.py").write_text("raise ImportError('imported the user module')")

    process = subprocess.run(
        [tmp_path / "venv/bin/topicstream", "classify", "--labels", "Finance,Sports,Weather"],
        input="The central bank raised rates again.",
        env=get_clean_environment() | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert [topic["name"] for topic in json.loads(process.stdout)["topics"]] == ["Finance"]


def test_import_sets_only_telemetry_variables():
    program = "import os; before = set(os.environ); import topicstream; print(*sorted(set(os.environ) - before))"
    assert run_python("-c", program, env={}, cwd=ROOT).split() == ["HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"]


@pytest.mark.slow
def test_importing_every_module_leaves_process_state_unchanged():
    # The dependencies have side effects of their own, so they are imported before the first snapshot.
    module_names = run_python("-c", IMPORT_ALL_MODULES + "import sys; print(*sys.modules)", cwd=ROOT).split()
    dependencies = [name for name in module_names if not name.startswith(("topicstream", "__"))]
    program = f"""
import contextlib, importlib, sys
for name in sys.stdin.read().split():
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
{CAPTURE_STATE}
before = capture_state()
{IMPORT_ALL_MODULES}
print(*(key for key, value in capture_state().items() if value != before[key]))
"""
    environment = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
    assert run_python("-c", program, input=" ".join(dependencies), env=environment, cwd=ROOT).split() == []
