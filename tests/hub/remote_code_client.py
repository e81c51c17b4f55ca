"""Use a Hub model with only torch and transformers: `remote_code_client.py REPO_ID < essays.json`.

After remote_code_scoring.py, this runs the Hub's snippet, handler.py and the code in $CARD_CODE, and pushes the model
to $COPY_REPO_ID.
"""

import contextlib
import io
import json
import os
import runpy
import sys
from importlib.metadata import version
from pathlib import Path

scoring_globals = runpy.run_path(str(Path(__file__).parents[1] / "model" / "remote_code_scoring.py"))

from huggingface_hub import ModelCard, snapshot_download  # noqa: E402
from transformers import pipeline  # noqa: E402

repo_id = sys.argv[1]
directory = Path(snapshot_download(repo_id))
card = ModelCard.load(directory / "README.md")
snippet_pipeline = pipeline(card.data.pipeline_tag, model=repo_id, trust_remote_code=True)
handler = runpy.run_path(str(directory / "handler.py"))["EndpointHandler"](str(directory))
with contextlib.redirect_stdout(io.StringIO()) as card_stdout:
    exec(os.environ["CARD_CODE"], {})
scoring_globals["model"].push_to_hub(os.environ["COPY_REPO_ID"])
result = {
    "versions": {name: version(name).partition("+")[0] for name in ("huggingface_hub", "torch", "transformers")},
    "snippet_records": snippet_pipeline(scoring_globals["essays"]),
    "handler_rows": [handler({"inputs": example["text"]}) for example in card.data.widget],
    "card_stdout": card_stdout.getvalue(),
}
print(json.dumps(result))
