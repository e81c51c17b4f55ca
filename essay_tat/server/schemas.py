"""The bodies of requests and responses. Their docstrings and descriptions appear in the OpenAPI document."""

from typing import Any, Literal, NotRequired, TypedDict, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from configuration_tat import MAX_EXPECTED_LENGTH
from essay_tat.feedback_records import Feedback
from essays_tat import MAX_CHARACTERS
from pipeline_tat import Record

EXAMPLE_REQUEST = {"essays": [{"id": "a1", "text": "The bus was late, so I walked home in the rain."}]}
# An unknown field is an error, since a misspelled option would otherwise give other scores silently.
REQUEST_CONFIG = ConfigDict(extra="forbid", strict=True)


class EssayInput(BaseModel):
    """One essay. Its values may have any type, so that an invalid one fails this essay and not the request."""

    model_config = REQUEST_CONFIG

    id: Any = Field(
        description="A string or a number, which the record has as a string. It need not be unique. "
        "Null is an empty string, and another type gets an `error`.",
        examples=["a1"],
    )
    text: Any = Field(
        description="A string, or an array of paragraphs. Null is an empty essay. "
        f"An empty essay, one of over {MAX_CHARACTERS:,} characters, or another type gets an `error`.",
        examples=[EXAMPLE_REQUEST["essays"][0]["text"]],
    )


class ScoreRequest(BaseModel):
    """Essays of one assignment, which are read as `tat score` reads the rows of one table."""

    model_config = REQUEST_CONFIG | ConfigDict(json_schema_extra={"examples": [dict[str, Any](EXAMPLE_REQUEST)]})

    essays: list[EssayInput] = Field(min_length=1, fail_fast=True)
    feedback: bool = Field(default=False, description="Add errors, structure and comments, as `tat feedback` does.")
    method: Literal["evidence", "attention"] | None = Field(
        default=None, description="Add explanations by this method, as `tat explain` does."
    )
    expected_length: int | None = Field(
        default=None,
        ge=1,
        le=MAX_EXPECTED_LENGTH,
        description="The length in words that the assignment asked for. The default is the one in `/health`. "
        "A model that has none there refuses it.",
    )
    template: str | None = Field(
        default=None,
        max_length=MAX_CHARACTERS,
        description="The handout's text, which is left out of each essay. "
        "The default is the paragraphs that most of the request's essays share.",
    )
    notes: bool = Field(default=False, description="Add `notes` to the response.")


def _build_record_model() -> Any:
    """Return a model of `Record` that has the schema of `feedback`, which the remote code cannot import."""
    annotations = get_type_hints(Record) | {"feedback": Feedback}
    required_names = {*Record.__required_keys__, "id"}
    fields: dict[str, Any] = {
        name: (annotation, ... if name in required_names else None) for name, annotation in annotations.items()
    }
    return create_model("Record", __doc__=Record.__doc__, **fields)


RECORDS_ANNOTATION: Any = list.__class_getitem__(_build_record_model())
ScoreResponse = create_model(
    "ScoreResponse",
    __doc__="The result of a request.",
    records=(RECORDS_ANNOTATION, Field(description="One for each essay, in order.")),
    notes=(
        list[str],
        Field(default=None, description="On request: the text that was left out, and any misfit of the model."),
    ),
)


class Health(TypedDict):
    """The server's model and load.

    Attributes:
        status: Always "ok".
        model: The model's name, as in each record.
        revision: The short hash of its weights, as in each record.
        version: The version of essay-tat.
        expected_length: The default expected length in words, if the model takes one.
        queued_essays: The essays that are accepted and not yet scored.
        queued_bytes: The bytes of the requests in progress.
        max_request_essays: The most essays in one request.
        max_request_bytes: The largest body.
    """

    status: Literal["ok"]
    model: str
    revision: str
    version: str
    expected_length: NotRequired[int | float]  # `float` alone would give 350.0, which a request may not have
    queued_essays: int
    queued_bytes: int
    max_request_essays: int
    max_request_bytes: int


class ErrorResponse(TypedDict):
    """Why a request failed. It never quotes an essay."""

    detail: str
