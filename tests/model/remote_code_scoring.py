"""Score essays with only torch and transformers: `remote_code_scoring.py CHECKPOINT... < essays.json`."""

import json
import sys
from pathlib import Path

PROJECT_MODULES = ["essay_tat", "data_tat", *(path.stem for path in Path(__file__).parents[2].glob("*.py"))]
sys.modules.update(dict.fromkeys(PROJECT_MODULES))  # a None entry makes the import fail

from transformers import AutoModel, AutoTokenizer, pipeline  # noqa: E402

essays, results = json.load(sys.stdin), []
for model_id in sys.argv[1:]:
    model = AutoModel.from_pretrained(model_id, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
    scorer = pipeline(model=model_id, trust_remote_code=True)
    results.append(
        {
            "module": type(model).__module__,
            "forward_scores": model(**tokenizer(essays, padding=True, return_tensors="pt")).scores.tolist(),
            "records": scorer(essays),
            "explained_record": scorer(essays[0], method="evidence" if model.config.has_evidence else "attention"),
        }
    )
print(json.dumps(results))
