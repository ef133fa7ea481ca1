"""Executes the Dockerfile's install, ENTRYPOINT and HEALTHCHECK commands on the host, without a Docker engine."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path, PurePosixPath

import pytest

from tests.support.http_server import HttpServerFixture
from tests.support.settings import get_clean_environment, to_environment
from topicstream.stream.web.settings import WebSettings

ROOT = Path(__file__).parents[2]
COMMAND_TIMEOUT_SECONDS = 300


def parse_dockerfile(path):
    """Return one dict per build stage, which maps each instruction name to the arguments of its last occurrence."""
    lines = [line for line in path.read_text().splitlines() if line.strip() and not line.lstrip().startswith("#")]
    stages = []
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        instruction, arguments = line.split(maxsplit=1)
        if instruction == "FROM":
            stages.append({})
        stages[-1][instruction] = arguments
    return stages


BUILD_STAGE, RUNTIME_STAGE = parse_dockerfile(ROOT / "Dockerfile")
INSTALL_COMMAND = [word for word in shlex.split(BUILD_STAGE["RUN"]) if not word.startswith("--mount=")]
IGNORE_PATTERNS = [
    line for line in (ROOT / ".dockerignore").read_text().splitlines() if line and not line.startswith("#")
]


def is_ignored(relative_path):
    """Apply .dockerignore as Docker does: the last pattern that matches `relative_path` or a parent directory wins."""
    path = PurePosixPath(relative_path)
    for pattern in reversed(IGNORE_PATTERNS):
        if any(candidate.full_match(pattern.removeprefix("!")) for candidate in [path, *path.parents[:-1]]):
            return not pattern.startswith("!")
    return False


def list_package_files(root_directory):
    """Return the relative paths of the files in `root_directory`/topicstream, following symbolic links."""
    return {
        (directory / file_name).relative_to(root_directory)
        for directory, _, file_names in (root_directory / "topicstream").walk(follow_symlinks=True)
        for file_name in file_names
        if directory.name != "__pycache__"
    }


@pytest.fixture
def build_context(tmp_path):
    """Copy the files that .dockerignore admits. Like Docker, copy a symbolic link as a link and not as its target."""

    def list_ignored_names(directory, names):
        return [name for name in names if is_ignored(Path(directory, name).relative_to(ROOT))]

    return shutil.copytree(ROOT, tmp_path / "context", symlinks=True, ignore=list_ignored_names)


def test_build_context_has_every_package_file(build_context):
    expected = list_package_files(ROOT)
    assert Path("topicstream/stream/web/static/index.html") in expected  # The walk follows the symbolic links.
    assert list_package_files(build_context) == expected


def test_build_context_has_package_metadata(build_context):
    project = tomllib.loads((build_context / "pyproject.toml").read_text())["project"]
    constraints_file = INSTALL_COMMAND[INSTALL_COMMAND.index("-c") + 1]
    assert {project["readme"], constraints_file, "LICENSE"} <= {path.name for path in build_context.iterdir()}


@pytest.mark.parametrize(
    "path", [".env", "stream/.env", ".git/config", "client.key", "data/events.jsonl", "scorer/__pycache__/module.pyc"]
)
def test_build_context_excludes_local_file(path):
    assert is_ignored(path)


@pytest.mark.slow
def test_entrypoint_installed_from_build_context_runs_default_command(build_context, tmp_path):
    # Install only the project, with no network access. Its dependencies come from the test environment.
    install_directory = tmp_path / "install"
    offline_options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", install_directory]
    install_command = [sys.executable, "-m", "pip", *INSTALL_COMMAND[1:], *offline_options]
    subprocess.run(install_command, cwd=build_context, check=True, timeout=COMMAND_TIMEOUT_SECONDS)
    assert list_package_files(install_directory) == list_package_files(ROOT)

    executable, *arguments = json.loads(RUNTIME_STAGE["ENTRYPOINT"]) + json.loads(RUNTIME_STAGE["CMD"])
    python_path = os.pathsep.join([str(install_directory), *filter(None, [os.environ.get("PYTHONPATH")])])
    help_text = subprocess.check_output(
        [install_directory / "bin" / executable, *arguments, "--help"],
        cwd=tmp_path,
        env=get_clean_environment() | {"PYTHONPATH": python_path, "TERM": "dumb"},
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert "Usage: topicstream worker" in help_text


def test_runtime_stage_has_installed_environment_on_path():
    bin_directory = PurePosixPath(INSTALL_COMMAND[0]).parent
    _, source_directory, target_directory = RUNTIME_STAGE["COPY"].split()
    # A virtual environment cannot be moved, because its scripts contain the interpreter's absolute path.
    assert source_directory == target_directory == str(bin_directory.parent)
    assert f"PATH={bin_directory}:$PATH" in RUNTIME_STAGE["ENV"].split()


def test_base_images_match_project_python_version():
    expected_image = f"python:{(ROOT / '.python-version').read_text().strip()}-slim"
    assert BUILD_STAGE["FROM"].split()[0] == RUNTIME_STAGE["FROM"] == expected_image


def test_runtime_stage_user_is_not_root():
    assert int(RUNTIME_STAGE["USER"]) > 0


def test_runtime_stage_exposes_default_http_port():
    assert int(RUNTIME_STAGE["EXPOSE"]) == WebSettings.model_fields["http_port"].default


@pytest.mark.parametrize("token", [None, "secret"])
@pytest.mark.parametrize(("readiness_errors", "expected_status"), [([], 0), (["The table is loading."], 1)])
def test_healthcheck_exit_status_reports_readiness(request, token, readiness_errors, expected_status):
    server = HttpServerFixture({}, http_token=token)
    request.addfinalizer(server.stop)
    server.readiness_errors += readiness_errors
    executable, *arguments = json.loads(RUNTIME_STAGE["HEALTHCHECK"].partition(" CMD ")[2])
    assert executable == "python"
    process = subprocess.run(
        [sys.executable, *arguments],
        env=get_clean_environment() | to_environment({"http_port": server.address[1]}),
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert (process.returncode, process.stderr) == (expected_status, "")  # An exception would also exit with 1.
