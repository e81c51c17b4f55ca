"""Uploads to the Hub and downloads from it, with the real client and a fake server."""

import io
import json
import multiprocessing
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import httpx2
import pytest
import tiny
from browser import chromium, page  # noqa: F401
from environments import ROOT, create_empty_environment, create_environment, install_packages, run_pip
from examples import extract_code_blocks
from fake_hub import OTHER_USER_TOKEN, READ_TOKEN, UNSCOPED_TOKEN, FakeHub, Repository
from hub_client import initialize_worker, push_model, push_with_library, push_without_tokenizer, run_cli
from huggingface_hub import ModelCard
from playwright.sync_api import expect

import essay_tat
from essay_tat.checkpoints.manifest import CURRENT_CHECKPOINT_FILES, LEGACY_CODE_FILES

STUDENT_NAME = "Zephyrine"  # must never be uploaded
REPO_ID = "teacher/launched"
ESSAYS = ["\ufeff“It’s short,”\r\nshe <s> said &amp; [SEP] left. ", tiny.generate_essay(sentences=60)]
# The pins of the default Inference Endpoints container.
ENDPOINT_PYTHON = "3.11"
ENDPOINT_VERSIONS = {"huggingface_hub": "0.36.2", "torch": "2.6.0", "transformers": "4.57.6"}
MIN_TRANSFORMERS_VERSION = "4.51.3"
INSTALL_TIMEOUT_SECONDS = 1800  # includes downloading torch


@pytest.fixture(scope="module")
def hub():
    with FakeHub() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def call_client(hub, tmp_path_factory):
    """Call a function of hub_client.py in a worker process that uses `hub`."""
    environment = hub.build_environment(tmp_path_factory.mktemp("hf-home"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initialize_worker, (environment,)) as executor:
        yield lambda function, *arguments, **options: executor.submit(function, *arguments, **options).result()


@pytest.fixture(scope="module")
def pushed_checkpoint(hub, encoder, tmp_path_factory):
    """The directory of a model that `accelerate launch` trained and pushed. Every input contains STUDENT_NAME."""
    directory = tmp_path_factory.mktemp(STUDENT_NAME)
    rows = [
        row | {"id": STUDENT_NAME + row["id"], "essay": f"{row['essay']} {STUDENT_NAME} left."}
        for row in tiny.generate_labeled_rows(60)
    ]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--mixed_precision", "bf16", ROOT / "train.py"]
    command += ["--data", tiny.write_csv(directory / f"{STUDENT_NAME}.csv", rows), "--traits", "Ideas,Grammar"]
    command += ["--encoder", shutil.copytree(encoder, directory / f"{STUDENT_NAME}-encoder"), "--tuning", "lora"]
    command += ["--output", directory / "launched", "--data-terms", "Shared with consent.", "--push-to-hub", "launched"]
    subprocess.run(command, env=hub.build_environment(directory / "hf-home"), cwd=directory, check=True)
    return directory / "launched"


@pytest.fixture(scope="module")
def space(hub, call_client, pushed_checkpoint):
    (pushed_checkpoint / "marks.txt").write_text(STUDENT_NAME)
    result = call_client(run_cli, "push", pushed_checkpoint, "teacher/demo", "--space")
    expected_urls = [f"{hub.url}/teacher/demo", f"{hub.url}/spaces/teacher/demo"]
    assert (result.status, result.out.split()) == (0, expected_urls), result.err
    return hub.spaces["teacher/demo"]


@pytest.fixture(scope="module")
def endpoint_python(tmp_path_factory):
    return create_empty_environment(tmp_path_factory.mktemp("endpoint") / "venv", ENDPOINT_PYTHON)


@pytest.fixture
def train_arguments(marks_csv, encoder, tmp_path):
    options = "--traits", "Ideas", "--encoder", encoder, "--epochs", 0, "--output", tmp_path / "my model"
    return "train", "--data", marks_csv, *options, "--push-to-hub"


def read_card(repository):
    return ModelCard(repository.files["README.md"].decode())


def test_training_pushes_full_private_checkpoint_in_one_commit(hub, pushed_checkpoint):
    repository, local_card = hub.models[REPO_ID], ModelCard.load(pushed_checkpoint / "README.md")
    assert (repository.private, repository.commit_count) == (True, 1)
    assert set(repository.files) == set(CURRENT_CHECKPOINT_FILES)
    assert repository.files["model.safetensors"] == (pushed_checkpoint / "model.safetensors").read_bytes()
    assert read_card(repository).text == local_card.text.replace('"launched"', f'"{REPO_ID}"')
    assert "Terms: Shared with consent." in read_card(repository).text


def assert_remote_code_matches_library(hub, pushed_checkpoint, directory, python, expected_versions):
    """Run remote_code_client.py with `python`, and compare its results with those of the installed library."""
    card, copy_repo_id = read_card(hub.models[REPO_ID]), f"teacher/copy-{expected_versions['transformers']}"
    (code,) = extract_code_blocks(card.text)
    environment = hub.build_environment(directory / "hf-home") | {"CARD_CODE": code, "COPY_REPO_ID": copy_repo_id}
    command = [python, "-P", Path(__file__).with_name("remote_code_client.py"), REPO_ID]
    stdout = subprocess.check_output(command, input=json.dumps(ESSAYS), text=True, cwd=directory, env=environment)
    (scoring_result,), client_result = map(json.loads, stdout.splitlines())
    assert client_result["versions"].items() >= expected_versions.items()
    assert scoring_result["module"].startswith("transformers_modules.")

    scorer = essay_tat.load(pushed_checkpoint)
    expected_records = scorer(ESSAYS)
    for expected, forward_scores, actual in zip(
        expected_records, scoring_result["forward_scores"], scoring_result["records"], strict=True
    ):
        assert forward_scores == pytest.approx([score["raw"] for score in expected["scores"].values()], abs=1e-3)
        assert actual["scores"] == {name: pytest.approx(score, abs=1e-3) for name, score in expected["scores"].items()}
    expected_spans = scorer(ESSAYS[0], method="evidence")["explanations"]["Ideas"]["spans"]
    actual_spans = scoring_result["explained_record"]["explanations"]["Ideas"]["spans"]
    assert actual_spans == [pytest.approx(span, abs=1e-3) for span in expected_spans]
    assert card.data.pipeline_tag == "text-classification"
    assert client_result["snippet_records"] == scoring_result["records"]
    assert client_result["handler_rows"] == [example["output"] for example in card.data.widget]
    assert "'Grammar': {'score': " in client_result["card_stdout"]

    copy = hub.models[copy_repo_id]  # created by `model.push_to_hub`
    assert (copy.private, copy.commit_count, set(copy.files)) == (True, 1, set(CURRENT_CHECKPOINT_FILES))
    assert read_card(copy).content == card.content.replace(REPO_ID, copy_repo_id)
    assert essay_tat.load(copy.write_files(directory / "copy"))(ESSAYS) == expected_records


def test_remote_code_matches_library_on_current_versions(hub, pushed_checkpoint, tmp_path):
    versions = {"transformers": version("transformers")}
    assert_remote_code_matches_library(hub, pushed_checkpoint, tmp_path, sys.executable, versions)


@pytest.mark.installs
@pytest.mark.timeout(INSTALL_TIMEOUT_SECONDS)
@pytest.mark.parametrize("transformers_version", [ENDPOINT_VERSIONS["transformers"], MIN_TRANSFORMERS_VERSION])
def test_remote_code_matches_library_on_endpoint_versions(
    hub, pushed_checkpoint, endpoint_python, tmp_path, transformers_version
):
    versions = ENDPOINT_VERSIONS | {"transformers": transformers_version}
    (excludes_path := tmp_path / "excludes.txt").write_text("triton\n")  # a large download that only compiles for GPUs
    install_packages(endpoint_python, "--excludes", excludes_path, *map("==".join, versions.items()))
    assert_remote_code_matches_library(hub, pushed_checkpoint, tmp_path, endpoint_python, versions)


def assert_space_scores_essay(python_command, directory, page, pushed_checkpoint, **variables):  # noqa: F811
    environment = os.environ | {"GRADIO_SERVER_PORT": "0"} | variables
    command = [*python_command, "app.py"]
    with subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            stderr = ""
            while not (url_match := re.search(r"http://127\.0\.0\.1:\d+", stderr)):
                line = process.stderr.readline()
                assert line, stderr
                stderr += line
            page.goto(url_match[0])
            page.get_by_label("One essay").fill(essay := tiny.generate_essay(5, 1))
            page.get_by_role("button", name="Score this essay").click()
            expected = [f"{score['score']:g}" for score in essay_tat.load(pushed_checkpoint)(essay)["scores"].values()]
            expect(page.frame_locator("#result iframe").locator(".score")).to_have_text(expected, timeout=60_000)
            assert "sent to the server" in page.inner_text("body")
            assert not re.search("assignment</a>|asap7", page.content())
            response = httpx2.get(url_match[0], headers={"Host": "teacher-demo.hf.space"}, trust_env=False)
            assert response.status_code == 200
            assert "frame-ancestors 'self' https://huggingface.co" in response.headers["Content-Security-Policy"]
            page.close()
        finally:
            process.terminate()


def test_space_scores_with_only_its_uploaded_files(space, pushed_checkpoint, page, tmp_path):  # noqa: F811
    assert (space.private, space.commit_count) == (True, 1)
    metadata = read_card(space).data
    assert (metadata.sdk, metadata.models) == ("docker", ["teacher/demo"])
    assert f"GRADIO_SERVER_NAME=0.0.0.0 GRADIO_SERVER_PORT={metadata.app_port}".encode() in space.files["Dockerfile"]
    assert not re.search(rb"essay.tat", space.files["requirements.txt"])
    python_command = [sys.executable, "-S"]  # skips the import hook of the editable installation
    directory, site_packages = space.write_files(tmp_path), sysconfig.get_path("purelib")
    assert_space_scores_essay(python_command, directory, page, pushed_checkpoint, PYTHONPATH=site_packages)


@pytest.mark.installs
@pytest.mark.timeout(INSTALL_TIMEOUT_SECONDS)
def test_space_scores_in_new_environment(space, pushed_checkpoint, page, tmp_path):  # noqa: F811
    directory = space.write_files(tmp_path / "space")
    python = create_environment(tmp_path / "venv", "--requirement", directory / "requirements.txt")
    assert_space_scores_essay([python, "-E"], directory, page, pushed_checkpoint)
    run_pip("install", "--no-index", *directory.glob("*.whl"), python=python)  # the wheel is also installable
    assert essay_tat.__version__ in subprocess.check_output([python.with_name("tat"), "--version"], text=True)


def test_uploads_contain_no_student_data_or_local_path(hub, call_client, pushed_checkpoint, space):
    call_client(push_model, pushed_checkpoint, "teacher/modified", score_offset=1)
    (wheel,) = (zipfile.ZipFile(io.BytesIO(data)) for name, data in space.files.items() if name.endswith(".whl"))
    uploaded_data = b"".join([*hub.received_data, *map(wheel.read, wheel.namelist())]).lower()
    assert b"shared with consent" in uploaded_data  # shows that the search covers file contents
    essay_prefix = tiny.generate_labeled_rows(1)[0]["essay"][:30]
    for secret in (STUDENT_NAME, essay_prefix, str(pushed_checkpoint.parents[1]), f"{ROOT}/", f"{sys.prefix}/"):
        assert not any(secret.lower().encode(encoding) in uploaded_data for encoding in ("utf-8", "utf-16-le")), secret


def test_modified_weights_are_pushed_without_evaluation_metadata(hub, call_client, checkpoint, scorer, tmp_path):
    call_client(push_model, checkpoint, "teacher/changed", score_offset=1, private=False, tags=["custom-tag"])
    repository = hub.models["teacher/changed"]
    assert (repository.private, set(CURRENT_CHECKPOINT_FILES) - set(repository.files)) == (False, {"fingerprints.json"})
    card = read_card(repository)
    assert "custom-tag" in card.data.tags
    assert not re.search("QWK|widget", card.content)
    assert 'model_id = "teacher/changed"' in card.text
    original_score = scorer(ESSAYS[1])["scores"]["Ideas"]["raw"]
    pushed_score = essay_tat.load(repository.write_files(tmp_path))(ESSAYS[1])["scores"]["Ideas"]["raw"]
    assert pushed_score == pytest.approx(original_score + 1, abs=1e-3)
    config = json.loads(repository.files["config.json"])
    assert (config["verdict"], config["margins"]) == (None, None)


def test_push_to_hub_does_not_upload_handwritten_readme(hub, call_client, checkpoint, tmp_path):
    directory = shutil.copytree(checkpoint, tmp_path / "model")
    (directory / "README.md").write_text(f"{STUDENT_NAME} copied hers.")
    call_client(push_model, directory, "teacher/notes")
    assert STUDENT_NAME not in read_card(hub.models["teacher/notes"]).content


@pytest.mark.parametrize("push_function", [push_model, push_with_library])
def test_push_deletes_only_stale_files_in_same_commit(hub, call_client, checkpoint, push_function):
    files = dict.fromkeys([*LEGACY_CODE_FILES, "adapter_config.json", "adapter_model.safetensors", "LICENSE"], b"{}")
    repository = hub.models["teacher/outdated"] = Repository(private=True, files=files)
    call_client(push_function, checkpoint, "teacher/outdated")
    assert (set(repository.files), repository.commit_count) == ({*CURRENT_CHECKPOINT_FILES, "LICENSE"}, 1)


def test_push_to_hub_raises_without_tokenizer(hub, call_client, checkpoint, tmp_path):
    with pytest.raises(ValueError, match="tokenizer"):
        call_client(push_without_tokenizer, checkpoint, tmp_path, "teacher/no-tokenizer")
    assert "teacher/no-tokenizer" not in hub.models


@pytest.mark.usefixtures("pushed_checkpoint")
@pytest.mark.parametrize(
    ("token", "expected_cause"), [("", "needs a Hugging Face token"), ("hf_expired", "401"), (READ_TOKEN, "403")]
)
def test_token_is_checked_before_training(call_client, train_arguments, tmp_path, token, expected_cause):
    result = call_client(run_cli, *train_arguments, REPO_ID, token=token)
    assert result.status == 2
    assert expected_cause in result.err
    assert "hf auth login" in result.err
    assert list(tmp_path.iterdir()) == []


def test_failed_push_keeps_checkpoint_and_prints_working_retry_command(hub, call_client, train_arguments, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(hub, "failure_mode", "storage_full")
        result = call_client(run_cli, *train_arguments, "teacher/retried", "--public")
    repository = hub.models["teacher/retried"]
    assert (result.status, repository.files) == (2, {})
    assert "Storage limit reached" in result.err
    _, *retry_arguments = shlex.split(result.err.partition("Try again with: ")[2])
    assert call_client(run_cli, *retry_arguments).status == 0
    assert (repository.private, repository.commit_count) == (False, 1)


def test_public_repository_requires_public_option_and_loses_fingerprints(hub, call_client, checkpoint):
    assert call_client(run_cli, "push", checkpoint, "teacher/public").status == 0
    (repository := hub.models["teacher/public"]).private = False
    result = call_client(run_cli, "push", checkpoint, "teacher/public")
    assert (result.status, repository.commit_count) == (2, 1)
    assert "is public. Choose another name, or add --public." in result.err
    assert call_client(run_cli, "push", checkpoint, "teacher/public", "--public").status == 0
    assert set(CURRENT_CHECKPOINT_FILES) - set(repository.files) == {"fingerprints.json"}


@pytest.mark.parametrize(
    ("push_function", "options", "is_private", "expected_message"),
    [
        (push_model, {}, False, "is public. Choose another name, or pass `private=False`."),
        (push_model, {"private": False}, True, "is private. Choose another name, or pass `private=True`."),
        (push_with_library, {}, False, "is public. Choose another name, or add `public=True`."),
        (push_with_library, {"public": True}, True, "is private. Choose another name, or drop `public=True`."),
    ],
)
def test_visibility_error_names_parameter_of_called_function(
    hub, call_client, checkpoint, push_function, options, is_private, expected_message
):
    repository = hub.models["teacher/existing"] = Repository(is_private)
    with pytest.raises(ValueError, match=re.escape(expected_message) + "$"):
        call_client(push_function, checkpoint, "teacher/existing", **options)
    assert (repository.private, repository.commit_count) == (is_private, 0)


@pytest.mark.parametrize("is_gated", [False, True], ids=["private", "gated"])
def test_download_without_access_suggests_login(hub, call_client, checkpoint, tmp_path, is_gated):
    repo_id = "teacher/gated" if is_gated else "teacher/private"
    files = {name: (checkpoint / name).read_bytes() for name in CURRENT_CHECKPOINT_FILES}
    hub.models[repo_id] = Repository(private=not is_gated, files=files, gated=is_gated)
    (essay_path := tmp_path / "essay.txt").write_text(ESSAYS[1])
    arguments = "score", essay_path, "--model", repo_id, "--output", "-"
    for token in ("", "hf_expired", OTHER_USER_TOKEN, UNSCOPED_TOKEN):
        result = call_client(run_cli, *arguments, token=token)
        assert result.status == 2, token
        assert "hf auth login" in result.err, token
        assert "connection" not in result.err, token
    assert call_client(run_cli, *arguments, token=READ_TOKEN).status == 0


def test_download_from_unreachable_hub_does_not_suggest_login(hub, call_client, monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "failure_mode", "unreachable")
    result = call_client(run_cli, "export", "teacher/uncached", tmp_path / "model")
    assert result.status == 2
    assert "your connection" in result.err
    assert "hf auth login" not in result.err


def test_downloaded_model_runs_no_remote_code_and_works_offline(
    hub, call_client, checkpoint, scorer, monkeypatch, tmp_path
):
    assert call_client(run_cli, "push", checkpoint, "teacher/untrusted").status == 0
    files = hub.models["teacher/untrusted"].files
    files |= {name: b"raise SystemExit" for name in files if name.endswith(".py")}
    (essay_path := tmp_path / "essay.txt").write_text(ESSAYS[1])
    for failure_mode in (None, "unreachable"):
        monkeypatch.setattr(hub, "failure_mode", failure_mode)
        result = call_client(run_cli, "score", essay_path, "--model", "teacher/untrusted", "--output", "-")
        assert result.status == 0, result.err
        assert json.loads(result.out)["scores"] == scorer(ESSAYS[1])["scores"]
