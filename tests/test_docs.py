"""The manual's links resolve, its settings reference matches the code, and its examples run."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.commands import start_command
from tests.support.settings import get_clean_environment, to_environment
from topicstream.stream import ENV_PREFIX
from topicstream.stream.worker.settings import WorkerSettings

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("scorer/weights/*/*.md")]),
]
SCRIPT_TIMEOUT_SECONDS = 300


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def extract_anchors(path):
    """Return the anchor that GitHub generates for each heading of the Markdown file at `path`."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def format_default(value):
    """Format `value` as a cell of the Default column in docs/settings.md."""
    if value is None or value == []:
        return "Unset"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def run_process(command, working_directory, environment):
    """Run `command` with the variables in `environment`, assert that it succeeds, and return its standard output."""
    process = subprocess.run(
        command,
        cwd=working_directory,
        env=get_clean_environment() | environment,
        capture_output=True,
        text=True,
        timeout=SCRIPT_TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_shell_script(script, working_directory, settings):
    """Run `script` in bash with the topicstream `settings`, and return the JSON objects that it prints."""
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    stdout = run_process(["bash", "-ec", script], working_directory, to_environment(settings) | {"PATH": search_path})
    return [json.loads(line) for line in stdout.splitlines() if line.startswith("{")]


@pytest.mark.parametrize("page", PAGES)
def test_page_relative_links_resolve(page):
    page_path = ROOT / page
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        if anchor:
            assert anchor in extract_anchors(target_path), relative_path


@pytest.mark.parametrize("page", PAGES)
def test_page_source_paths_exist(page):
    text = read_page(page)
    source_paths = re.findall(r"`((?:schemas|scorer|stream|training|topicstream|tests)/[\w./]*)`", text)
    module_names = re.findall(r"python -m ((?:tests|benchmarks|topicstream)\.[\w.]+)", text)
    source_paths += [f"{module_name.replace('.', '/')}.py" for module_name in module_names]
    assert [path for path in source_paths if not (ROOT / path).exists()] == []


def test_readme_links_to_every_manual_page():
    linked_filenames = set(re.findall(r"\]\(docs/(\w+\.md)", read_page("README.md")))
    assert linked_filenames == {path.name for path in ROOT.glob("docs/*.md")}


def test_settings_reference_names_and_defaults_match_worker_settings():
    documented_defaults = re.findall(
        rf"(?m)^\| `({ENV_PREFIX}\w+)` \| (.*?) \| \S.* \|$", read_page("docs/settings.md")
    )
    expected_defaults = [
        (ENV_PREFIX + field_name.upper(), format_default(field.get_default(call_default_factory=True)))
        for field_name, field in WorkerSettings.model_fields.items()
    ]
    assert sorted(documented_defaults) == sorted(expected_defaults)


@pytest.mark.download
def test_tenant_guide_commands_publish_tuned_taxonomy(kafka_settings, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    scripts = [script for script in extract_code_blocks("docs/tenants.md", "sh") if "benchmarks" not in script]
    with start_command(kafka_settings | {"http_port": 0}, "worker", stderr=subprocess.DEVNULL) as worker:
        try:
            _, warnings, _, _, topic_events = (run_shell_script(script, tmp_path, kafka_settings) for script in scripts)
        finally:
            worker.terminate()

    with (tmp_path / "tagged.csv").open(encoding="utf-8-sig") as csv_file:
        assert len(list(csv.DictReader(csv_file))) == 26
    assert {(warning["code"], *warning["labels"]) for warning in warnings} == {
        ("alike", "delivery", "shipping"),
        ("never_fires", "careers"),
    }
    top_topics = {event["id"]: event["topics"][0] for event in topic_events if event["topics"]}
    expected_topic_ids = {"3": "billing", "8": "refunds", "11": "delivery", "17": "login", "22": "bugs"}
    assert {event_id: top_topics[event_id]["id"] for event_id in expected_topic_ids} == expected_topic_ids
    assert top_topics["8"]["path"] == ["billing"]
    tuned_json = (tmp_path / "after.json").read_text()
    assert json.loads(tuned_json)["tuned"]["model"] == topic_events[0]["model"]
    assert "courier" not in tuned_json  # a word from the sample texts, which tuning must not store


@pytest.mark.download
def test_readme_classify_command_returns_finance(tmp_path):
    lines = "".join(extract_code_blocks("README.md", "sh")).splitlines()
    (command,) = (line for line in lines if "classify" in line)
    assert run_shell_script(command, tmp_path, {})[0]["topics"][0]["name"] == "Finance"


@pytest.mark.download
def test_readme_python_example_prints_finance(tmp_path):
    (program,) = extract_code_blocks("README.md", "python")
    assert run_process([sys.executable, "-c", program], tmp_path, {}) == "Finance\n"


@pytest.mark.download
def test_readme_python_example_in_uninstalled_checkout_prints_finance():
    (program,) = extract_code_blocks("README.md", "python")
    # -S skips the .pth file of the editable install, and PYTHONPATH keeps the dependencies importable.
    import_paths = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), sysconfig.get_path("purelib")]
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, import_paths))}
    assert run_process([sys.executable, "-Sc", program], ROOT, environment) == "Finance\n"


@pytest.mark.download
def test_python_api_example_prints_topic_id_and_score_shape():
    (program,) = extract_code_blocks("docs/python.md", "python")
    assert run_process([sys.executable, "-c", program], ROOT, {}) == "fin\n(2, 7)\n"


@pytest.mark.download
def test_evaluation_example_reports_both_models(tmp_path):
    (script,) = extract_code_blocks("docs/evaluation.md", "sh")
    # Keep only the output of the last command, which is a multi-line JSON document.
    run_shell_script(f"exec > /dev/null\n{script.rstrip()} > report.json", tmp_path, {})
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [(result["rows"], result["labels"], result["none_is_a_class"]) for result in results] == [(3, 2, True)] * 2
