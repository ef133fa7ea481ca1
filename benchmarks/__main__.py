"""Runs the scorer and stream benchmarks: `python -m benchmarks TEXTS.jsonl`. Use an idle machine."""

import json

from benchmarks import scorer, stream
from topicstream.scorer.model_names import DEFAULT_MODEL

if __name__ == "__main__":
    options = scorer.main()
    print(json.dumps(stream.run_scenarios(options.texts, DEFAULT_MODEL, options.device), indent=2))
