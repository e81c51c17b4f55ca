"""The error raised for invalid input, and messages whose parameter names each interface can reword."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Parameter:
    """A reference to a parameter of the Python API, inside a `Message`.

    Attributes:
        name: The Python parameter name, such as "text_column".
        value: A value to suggest for the parameter, or None to name the parameter only.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


type ParameterFormatter = Callable[[Parameter], str]


class Message(str):
    """A string in the Python API's wording that keeps the position of each `Parameter` it references.

    The command line renders a parameter as an option and the app as a form field. Interpolated user text is never
    searched for parameter names. An interpolated `Message` or `InputError` keeps its own parameters.

    Args:
        content: Plain text, an exception, or a template string such as
            `t"Set {Parameter('scale', '1-5')} for {path}."`.
    """

    parts: tuple[str | Parameter, ...]

    def __new__(cls, content: str | Template | Exception) -> Self:
        parts = tuple(_iter_parts(content))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def render(self, format_parameter: ParameterFormatter) -> str:
        """Return the text, with each parameter reference replaced by `format_parameter(parameter)`."""
        return "".join(part if isinstance(part, str) else format_parameter(part) for part in self.parts)


def _iter_parts(content: object) -> Iterator[str | Parameter]:
    """Flatten `content` into single-line strings and parameter references."""
    match content:
        case Parameter():
            yield content
        case Message():
            yield from content.parts
        case InputError():
            yield from content.message.parts
        case Template():
            for item in content:
                if isinstance(item, str):
                    yield from _iter_parts(item)
                else:
                    value = convert(item.value, item.conversion)
                    yield from _iter_parts(format(value, item.format_spec) if item.format_spec else value)
        case _:
            yield " ".join(str(content).splitlines())


class InputError(ValueError):
    """An input file or argument is invalid. The single-line message names the input, the cause and the remedy.

    Args:
        message: The text. Use a template string to reference a `Parameter`.

    Attributes:
        message: The text as a `Message`.
    """

    def __init__(self, message: str | Template) -> None:
        self.message = Message(message)
        super().__init__(self.message)

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter that the message references, if any."""
        return next((part.name for part in self.message.parts if isinstance(part, Parameter)), None)


@contextmanager
def translate_read_errors(name: object, format_name: str) -> Iterator[None]:
    """Convert any exception that a parser raises for an invalid file into an `InputError`.

    Args:
        name: The file's name or path, for the message.
        format_name: The expected format with its article, such as "a DOCX file".

    Raises:
        InputError: If the block raises anything but `ImportError`, which indicates a broken installation.
    """
    try:
        yield
    except InputError, ImportError:
        raise
    except Exception as error:  # parsers raise anything from KeyError to zlib.error
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name} cannot be read ({error.strerror}). Check its name and permissions.") from error
        raise InputError(
            f"{name} is damaged, or is not {format_name}. Open it, and save it again in that format."
        ) from error
