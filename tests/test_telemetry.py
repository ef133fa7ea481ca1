"""No library sends or queues telemetry."""

import os
import subprocess
import sys

import pytest

# The audit hook exits before an import that would enable telemetry, so a regression fails without sending anything.
AUDIT_HOOK = """
import os, sys

VARIABLES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}

def check_event(event, arguments):
    if event == "import" and arguments[0] in VARIABLES and os.environ.get(VARIABLES[arguments[0]]) != "1":
        print(arguments[0], "was imported with telemetry enabled", file=sys.stderr)
        os._exit(1)
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("unexpected network call", event, file=sys.stderr)
        os._exit(1)

sys.addaudithook(check_event)
"""
PROGRAMS = {
    "api": """
from topicstream import Classifier, Taxonomy
print(Classifier(sys.argv[1], "cpu").classify(["rain"], Taxonomy(labels=["weather"], mode="single")))
""",
    "cli": """
import runpy
sys.argv[1:] = ["classify", "--labels", "weather", "--mode", "single", "--device", "cpu", "--model", sys.argv[1]]
runpy.run_module("topicstream", run_name="__main__")
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("interface", PROGRAMS)
def test_classification_writes_only_the_onnx_export_to_home(interface, tiny_model, tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", AUDIT_HOOK + PROGRAMS[interface], tiny_model],
        env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
        input="rain",
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "weather" in process.stdout
    assert [path.suffix for path in tmp_path.rglob("*") if path.is_file()] == [".onnx"]
