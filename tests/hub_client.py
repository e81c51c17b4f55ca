"""Operations against the fake Hub. They run in a worker process, because the client reads HF_ENDPOINT at import.

For the same reason, each function imports what it needs, after `initialize_worker` has run.
"""

import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

from fake_hub import WRITE_TOKEN


def initialize_worker(environment):
    os.environ.clear()
    os.environ.update(environment)
    # Drop the parent process's cache of remote code.
    sys.path[:] = [path for path in sys.path if not Path(path, "transformers_modules").is_dir()]


def run_cli(*arguments, token=WRITE_TOKEN):
    from essay_tat.cli import main

    os.environ["HF_TOKEN"] = token
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        status = main(list(map(str, arguments)))
    os.environ["HF_TOKEN"] = WRITE_TOKEN
    return SimpleNamespace(status=status, out=stdout.getvalue(), err=stderr.getvalue())


def push_with_library(directory, repo_id, **options):
    import essay_tat

    essay_tat.push(directory, repo_id, **options)


def push_model(directory, repo_id, score_offset=0, **options):
    """Call `model.push_to_hub`, after adding `score_offset` to each trait's base score."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained(directory, trust_remote_code=True)
    model.head.base.data += score_offset
    try:
        model.push_to_hub(repo_id, **options)
    except ValueError as error:  # the parent process cannot unpickle a class that remote code defines
        raise ValueError(str(error)) from None


def push_without_tokenizer(directory, output_directory, repo_id):
    from transformers import AutoModel

    AutoModel.from_pretrained(directory, trust_remote_code=True).save_pretrained(output_directory)
    push_model(output_directory, repo_id, score_offset=1)
