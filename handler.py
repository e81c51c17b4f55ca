"""The Hugging Face Inference Endpoints handler. It is copied into every checkpoint, and requires only transformers."""

from typing import Any

from transformers import pipeline

PARAMETER_NAMES = ("record", "method", "expected_length")
USAGE_HINT = 'Send {"inputs": "an essay"} or {"inputs": ["an essay", "another"]}.'


class EndpointHandler:
    """Serves a checkpoint's pipeline. Inference Endpoints requires this class name and this interface.

    Args:
        path: The checkpoint directory. The default is the working directory.
    """

    def __init__(self, path: str = "") -> None:
        self.scorer: Any = pipeline(model=str(path or "."), trust_remote_code=True)  # type: ignore[call-overload]

    def __call__(self, data: Any) -> Any:
        """Score the essays of one request.

        Args:
            data: The request body. "inputs" is an essay or a list of essays. The optional "parameters" object may have
                "record", which selects full records, "method", which selects full records with explanations, and
                "expected_length", the assignment's length in words.

        Returns:
            One result, or a list of results if "inputs" is a list. A result is a list of `{label, score}` rows by
            default, and otherwise a record.

        Raises:
            ValueError: If the request is invalid, or a single essay cannot be scored. No message quotes an essay.
        """
        inputs, return_records, options = _parse_request(data)
        is_batch = isinstance(inputs, list)
        records = self.scorer(inputs if is_batch else [inputs], **options)
        if not is_batch and "error" in records[0]:  # in a batch, one essay's error must not discard the other scores
            raise ValueError(" ".join([records[0]["error"], *records[0].get("reasons", [])]))
        results = records if return_records or "method" in options else list(map(self.scorer.build_label_rows, records))
        return results if is_batch else results[0]


def _parse_request(data: Any) -> tuple[str | list[str], bool, dict[str, Any]]:
    """Validate a request body, and return its inputs, its "record" parameter and the pipeline's options."""
    if not isinstance(data, dict) or "inputs" not in data:
        raise ValueError(f'The request has no "inputs". {USAGE_HINT}')
    inputs, parameters = data["inputs"], data.get("parameters")
    for text in inputs if isinstance(inputs, list) else [inputs]:
        if not isinstance(text, str):
            raise ValueError(f"An essay must be text, not {type(text).__name__}. {USAGE_HINT}")
    if not isinstance(parameters := {} if parameters is None else parameters, dict):
        raise ValueError(f'"parameters" must be an object such as {{"record": true}}, not {type(parameters).__name__}.')
    parameters = {key: value for key, value in parameters.items() if value is not None}
    if unknown_names := [key for key in parameters if key not in PARAMETER_NAMES]:
        raise ValueError(f"Unknown parameter {unknown_names[0]!r}; the parameters are {', '.join(PARAMETER_NAMES)}.")
    if not isinstance(return_records := parameters.pop("record", False), bool):
        raise ValueError(f'"record" must be true or false, not {type(return_records).__name__}.')
    return inputs, return_records, parameters  # the pipeline validates its own options
