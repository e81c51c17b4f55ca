"""The home page and the model library."""

import shutil

from fastapi import APIRouter, Request, Response, UploadFile

from data_tat.temporary_directories import create_private_directory
from essay_tat.app.parameters import Service
from essay_tat.app.rendering import render_page

router = APIRouter()


@router.get("/")
def get_home_page(request: Request, service: Service) -> Response:
    """Render the list of assignments."""
    context = {"assignments": service.list_assignments(), "models": service.models.list_models()}
    return render_page(request, "home.html", context | {"data_directory": service.data_directory})


@router.post("/models")
def import_model(service: Service, file: UploadFile) -> dict[str, str]:
    """Add a model's ZIP archive to the library."""
    with create_private_directory() as directory:
        with (archive_path := directory / "model.zip").open("wb") as archive_file:
            shutil.copyfileobj(file.file, archive_file)
        model = service.models.import_archive(archive_path, file.filename or archive_path.name)
    return {"message": f"Loaded “{model.name}”. Choose it as the model of an assignment, or for one essay."}


@router.post("/models/delete")
def delete_model(service: Service, model: str) -> None:
    """Delete a model from the library."""
    service.delete_model(model)
