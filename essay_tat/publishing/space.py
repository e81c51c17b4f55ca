"""Write a Docker Space. It contains its model and this package, so it needs no token and no other repository."""

import shutil
from pathlib import Path

from huggingface_hub import SpaceCardData

from data_tat.extras import get_requirements
from essay_tat.checkpoints.manifest import CARD_FILE
from essay_tat.checkpoints.markdown_pages import render_markdown_page
from essay_tat.checkpoints.model_card import HUB_TAGS
from essay_tat.publishing.wheel import write_wheel

SPACE_FILES = ("app.py", "Dockerfile")
SPACE_PORT = 7860  # as in the Dockerfile
MODEL_SUBDIRECTORY = "model"
TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")


def write_space(directory: Path, repo_id: str) -> None:
    """Write a Space's app, Dockerfile, requirements, wheel and README.

    Args:
        directory: The Space's root directory, which has the checkpoint in `MODEL_SUBDIRECTORY`.
        repo_id: The Hub id of the model, which the README links to.
    """
    requirements = [requirement for extra in (None, "app", "explain") for requirement in get_requirements(extra)]
    requirements_text = "".join(f"{requirement}\n" for requirement in requirements)
    (directory / "requirements.txt").write_text(requirements_text, encoding="utf-8")
    for file_name in SPACE_FILES:
        shutil.copyfile(TEMPLATES_DIRECTORY / file_name, directory / file_name)
    write_wheel(directory)
    name = repo_id.rpartition("/")[2]
    metadata = SpaceCardData(title=name, sdk="docker", app_port=SPACE_PORT, models=[repo_id], tags=HUB_TAGS)
    readme = render_markdown_page(TEMPLATES_DIRECTORY / "space.md", metadata, name=name, repo_id=repo_id)
    (directory / CARD_FILE).write_text(readme, encoding="utf-8")
