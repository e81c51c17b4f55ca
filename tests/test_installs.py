"""Installation tests: outside the checkout, in new environments, with the real encoder.

Each test installs the last commit, not the working tree.
"""

import json
import os
import re
import shutil
import subprocess
import zipfile

import httpx2
import pytest
import tiny
from environments import ROOT, create_environment, run_pip
from examples import extract_code_blocks, label_sheet
from fake_hub import FakeHub

from essay_tat.publishing.wheel import write_wheel

pytestmark = [pytest.mark.installs, pytest.mark.timeout(3600)]
ONLINE_ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("HF_HUB_OFFLINE", "PYTHONPATH")}


@pytest.fixture
def clone_directory(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def assert_core_install_scores_and_trains(python, directory):
    def run_tat(*arguments, **environment):
        command = [python.with_name("tat"), *arguments]
        return subprocess.run(
            command, cwd=directory, env=ONLINE_ENVIRONMENT | environment, capture_output=True, text=True
        )

    def get_scores(*options, **environment):
        result = run_tat("score", "essay.txt", "--output", "-", *options, **environment)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["scores"]

    shutil.copy(ROOT / "essay_tat" / "samples" / "the-stray.txt", directory / "essay.txt")
    assert 3 <= get_scores("--expected-length", "150")["holistic"]["score"] <= 6
    assert get_scores("--model", "asap7")["holistic"]["score"] > 12
    tiny.write_csv(directory / "marks.csv", tiny.generate_labeled_rows(20))
    offline_variables = {"HF_HUB_OFFLINE": "1"}  # the encoder is cached by the first command
    result = run_tat(
        "train", "--data", "marks.csv", "--traits", "Ideas,Grammar", "--output", "my-model", **offline_variables
    )
    assert result.returncode == 0, result.stderr
    assert "base_model: FacebookAI/roberta-base" in (directory / "my-model" / "README.md").read_text("utf-8")
    assert list(get_scores("--model", "my-model", **offline_variables)) == ["Ideas", "Grammar"]
    assert 'pip install "fastapi' in run_tat("app").stderr
    assert not [*python.parents[1].glob("lib/*/site-packages/pandas"), *python.parents[1].glob("lib/*/*/pyarrow")]


def test_built_wheel_matches_space_wheel_and_works(clone_directory, tmp_path):
    run_pip("wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", clone_directory)
    (wheel,) = (tmp_path / "dist").iterdir()
    built_wheel_files, space_wheel_files = (
        {name for name in zipfile.ZipFile(file).namelist() if ".dist-info" not in name}
        for file in (wheel, write_wheel(tmp_path))
    )
    assert built_wheel_files == space_wheel_files
    assert_core_install_scores_and_trains(create_environment(tmp_path / "venv", wheel), tmp_path)


def test_install_from_git_url_works(tmp_path):
    python = create_environment(tmp_path / "venv", "torch")
    run_pip("install", "--no-compile", f"git+{ROOT.as_uri()}", python=python)
    assert_core_install_scores_and_trains(python, tmp_path)


def test_every_readme_command_succeeds(clone_directory, tmp_path):
    make_block, manual_install_block, usage_block = extract_code_blocks(
        (clone_directory / "README.md").read_text("utf-8")
    )
    # `make test` runs one file here, because running all of them would repeat this suite.
    environment = ONLINE_ENVIRONMENT | {
        "PYTEST_ADDOPTS": "tests/model/test_rubric.py",
        "PYTEST_XDIST_AUTO_NUM_WORKERS": "0",
    }
    environment["PIP_COMPILE"] = "0"

    def run_bash(script, **variables):
        return subprocess.check_output(
            ["bash", "-ec", script], cwd=clone_directory, env=environment | variables, text=True
        )

    assert "the-stray" in run_bash(manual_install_block)
    assert re.search(r"the-stray.*\d+ passed", run_bash(make_block), re.DOTALL)

    shutil.copy(ROOT / "tests" / "data" / "files" / "mla.docx", clone_directory / "essay.docx")
    shutil.copytree(clone_directory / "essay_tat" / "samples", clone_directory / "class")
    activate_command, *other_commands, app_command, push_command = usage_block.splitlines()
    for command in other_commands:
        run_bash(f"{activate_command}\n{command}")
        if command.startswith("tat select"):
            label_sheet(clone_directory / "marks.xlsx", [3, 2, 5])
    environment["XDG_DATA_HOME"] = str(tmp_path / "data")
    serve_command = ["bash", "-ec", f"{activate_command}\nexec {app_command}"]
    with subprocess.Popen(
        serve_command, cwd=clone_directory, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://127\S+", line)))
            assert httpx2.get(url, trust_env=False, timeout=60).status_code == 200
        finally:
            server.terminate()
    with FakeHub() as hub:
        run_bash(f"{activate_command}\n{push_command}", **hub.build_environment(tmp_path / "hf-home"))
        hub.shutdown()
    assert hub.models["your-name/my-model"].private
