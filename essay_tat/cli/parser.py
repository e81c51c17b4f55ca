"""The argument parser of `tat`."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NoReturn

from data_tat.file_validation import DOCUMENT_TYPES, TABLE_TYPES
from essay_tat.cli import commands
from essay_tat.cli.select_command import run_select
from essay_tat.cli.serve_command import run_serve
from essay_tat.explanation_methods import METHODS
from essay_tat.resources import DEFAULT_MODEL, LOOPBACK_HOST
from essay_tat.server.settings import API_KEY_VARIABLE, DEFAULT_PORT, DEFAULT_QUEUE_MEGABYTES, DEFAULT_QUEUE_SIZE
from essay_tat.training.recipes import RECIPES, Recipe
from essay_tat.version import __version__

MODEL_HELP = "general, asap7, asap8, a folder, a ZIP file or a Hub id"


class Parser(argparse.ArgumentParser):
    """An argument parser that reports an error in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        """Print `message` to standard error and exit with status 2."""
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser() -> Parser:
    """Return the parser of all commands. Its result's `handler` is the function that runs the chosen command."""
    parser = Parser(prog="tat", description="Score essays on every trait of a rubric, and show why.")
    parser.add_argument("--version", action="version", version=f"essay-tat {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(
        name: str, handler: Callable[[argparse.Namespace], int], summary: str, *option_adders: Callable[[Parser], None]
    ) -> Parser:
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        subparser.set_defaults(handler=handler)
        for add_options in option_adders:
            add_options(subparser)
        return subparser

    scoring_options = _add_inputs, _add_model_options, _add_length_option, _add_reader_options, _add_overwrite_option
    training_options = _add_training_options, _add_reader_options, _add_compute_options

    score = add_command("score", commands.run_score, "score essays", *scoring_options)
    score.add_argument("--output", metavar="FILE", help=".jsonl, .csv, .tsv, .xlsx or .html; - prints JSONL")

    explain = add_command("explain", commands.run_explain, "show what helped and hurt each score", *scoring_options)
    explain.add_argument("--output", metavar="FILE", help=".html or .jsonl; - prints JSONL")
    explain.add_argument("--method", choices=METHODS, help="default: evidence, or ig for a model without it")
    explain.add_argument("--compare", choices=METHODS, help="a further method for an .html report to set beside it")
    explain.add_argument("--trait", metavar="T", help="in a terminal, highlight only this trait")

    feedback = add_command(
        "feedback", commands.run_feedback, "find errors, and write comments for each student", *scoring_options
    )
    feedback.add_argument("--output", metavar="FILE", help=".html, .jsonl, .csv, .tsv or .xlsx; - prints JSONL")
    feedback.add_argument("--previous", metavar="INPUT", help="the previous drafts, which are matched by id")
    feedback.add_argument("--handouts", metavar="FILE", help="an .html file with a page to print for each student")

    select = add_command(
        "select",
        run_select,
        "choose the essays that are most worth marking",
        _add_inputs,
        _add_model_options,
        _add_reader_options,
        _add_overwrite_option,
    )
    select.add_argument("--count", type=_create_integer_parser(1), required=True, metavar="N", help="how many to mark")
    select.add_argument(
        "--traits",
        type=_parse_names,
        default="holistic",
        metavar="A,B",
        help="your rubric's traits (default: holistic)",
    )
    select.add_argument(
        "--output", required=True, metavar="FILE", help=".xlsx, .csv or .tsv to fill in, or .jsonl for the ids alone"
    )

    train = add_command(
        "train", commands.run_train, "train a model on marked essays", *training_options, _add_public_option
    )
    train.add_argument(
        "--data-terms", metavar="TEXT", help="whose the essays are and their terms, for the model's card"
    )
    train.add_argument("--push-to-hub", metavar="REPO", help="then upload the model to this Hub repository")
    crossval = add_command("crossval", commands.run_crossval, "measure a recipe by cross-validation", *training_options)
    crossval.add_argument("--seeds", type=_create_integer_parser(1), default=1, metavar="N", help="repeat with N seeds")

    evaluate = add_command(
        "evaluate",
        commands.run_evaluate,
        "report whether a model is valid and fair",
        _add_model_options,
        _add_length_option,
        _add_reader_options,
        _add_overwrite_option,
    )
    evaluate.add_argument("--data", required=True, metavar="FILE", help="a table of essays and their human marks")
    _add_asap_options(evaluate, evaluate)
    _add_prompt_column_option(evaluate)
    evaluate.add_argument("--group", action="append", default=[], metavar="COLUMN", help="compare its groups")
    evaluate.add_argument("--output", required=True, metavar="FILE", help=".html, with .json beside it, or just .json")

    compare = add_command(
        "compare",
        commands.run_compare,
        "set cross-validation runs side by side, with significance tests",
        _add_overwrite_option,
    )
    compare.add_argument("runs", nargs="+", metavar="DIR", help="outputs of tat crossval; the first is the reference")
    compare.add_argument("--output", metavar="FILE", help=".html, .json, or .png or .svg for the chart alone")

    export = add_command("export", commands.run_export, "write a model as a whole, self-contained checkpoint")
    export.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    export.add_argument("output_directory", metavar="DIR")
    export.add_argument("--overwrite", action="store_true", help="replace an earlier checkpoint in DIR")

    push = add_command("push", commands.run_push, "upload a model to the Hugging Face Hub", _add_public_option)
    push.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    push.add_argument("repo", metavar="REPO", help="such as your-name/my-model")
    push.add_argument("--space", action="store_true", help="also publish the app for it, as a Space of the same name")

    app = add_command("app", commands.run_app, "mark a class in your browser", _add_model_options)
    app.add_argument(
        "--port", type=_create_integer_parser(1), metavar="N", help="default: the first free port from 7860"
    )
    app.add_argument("--data-dir", metavar="DIR", help="where assignments are kept (default: your data folder)")

    add_command(
        "serve", run_serve, "score essays over HTTP", _add_model_options, _add_length_option, _add_serve_options
    )
    return parser


def _create_integer_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"invalid number value: {text!r}") from None
        if value < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, got {text}")
        return value

    return parse_integer


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _add_inputs(parser: Parser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help=f"a document ({', '.join(DOCUMENT_TYPES)}), a table ({', '.join(TABLE_TYPES)}), a folder or .zip of them, "
        "such as a download from Canvas, Moodle, Blackboard or Google Classroom, or - for stdin",
    )


def _add_model_options(parser: Parser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="M", help=f"{MODEL_HELP} (default: %(default)s)")
    _add_compute_options(parser)


def _add_length_option(parser: Parser) -> None:
    parser.add_argument(
        "--expected-length",
        type=_create_integer_parser(1),
        metavar="WORDS",
        help="the length that the assignment asked for, against which the model general judges each essay",
    )


def _add_compute_options(parser: Parser) -> None:
    parser.add_argument(
        "--precision",
        choices=("auto", "fp32", "bf16", "int8"),
        help="auto (default) is fp16 on a GPU, and bf16 or else int8 where the CPU and the model support it",
    )
    parser.add_argument(
        "--device", metavar="D", help="cpu, cuda, cuda:1, mps, or auto (default) for a GPU if one works"
    )


def _add_serve_options(parser: Parser) -> None:
    parser.add_argument(
        "--host",
        default=LOOPBACK_HOST,
        metavar="H",
        help=f"the address to listen on; any but loopback needs {API_KEY_VARIABLE} (default: %(default)s)",
    )
    for option, minimum, default, description in (
        ("--port", 0, DEFAULT_PORT, "the port, or 0 for any free one"),
        ("--queue-size", 1, DEFAULT_QUEUE_SIZE, "the most essays in the queue; one request may have half"),
        ("--queue-mb", 1, DEFAULT_QUEUE_MEGABYTES, "the most megabytes in the queue; one request may have half"),
    ):
        help_text = f"{description} (default: %(default)s)"
        parser.add_argument(option, type=_create_integer_parser(minimum), default=default, metavar="N", help=help_text)


def _add_public_option(parser: Parser) -> None:
    parser.add_argument("--public", action="store_true", help="let anyone see the repository; by default it is private")


def _add_overwrite_option(parser: Parser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace --output even if tat did not write it, or it was edited since"
    )


def _add_reader_options(parser: Parser) -> None:
    parser.add_argument("--text-column", metavar="C", help="the column of essays, or of their files' names")
    parser.add_argument("--id-column", metavar="C", help="the column that names each essay")
    parser.add_argument(
        "--template",
        metavar="FILE",
        help="the handout, whose text is left out of each essay; default: the paragraphs that most essays share",
    )


def _add_asap_options(parser: Parser, prompt_container: argparse._ActionsContainer) -> None:
    """Add `--prompt` to `prompt_container`, which is `parser` or one of its groups, and `--asap-plus-plus`."""
    prompt_container.add_argument(
        "--prompt", type=int, choices=range(1, 9), metavar="1..8", help="read the data as this ASAP prompt"
    )
    parser.add_argument(
        "--asap-plus-plus", metavar="DIR", help="the folder of ASAP++'s files, which add traits to --prompt 1 to 6"
    )


def _add_prompt_column_option(parser: Parser) -> None:
    parser.add_argument(
        "--prompt-column",
        metavar="C",
        help='the column of each essay\'s prompt, to compute QWK within prompts; "" ignores a column named like one',
    )


def _add_training_options(parser: Parser) -> None:
    parser.add_argument("--data", required=True, metavar="FILE", help="a table of essays and marks")
    rubric_group = parser.add_mutually_exclusive_group(required=True)
    rubric_group.add_argument("--traits", type=_parse_names, metavar="A,B", help="the columns of marks")
    rubric_group.add_argument("--rubric", metavar="FILE", help="a YAML or JSON rubric")
    _add_asap_options(parser, rubric_group)
    parser.add_argument(
        "--scale",
        metavar="SCALE",
        help="every trait's scale: 1-5, 1-5:0.5 for half points, or grades from lowest to highest, as in F,D,C,B,A",
    )
    _add_prompt_column_option(parser)
    parser.add_argument("--group", action="append", default=[], metavar="COLUMN", help="keep its groups in one split")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier run's output in DIR")
    parser.add_argument("--description", default="", metavar="TEXT", help="the assignment and grade, shown with scores")
    parser.add_argument("--folds", metavar="PATH", help="a table of essay_id,fold,split, or a folder of fold_* folders")
    parser.add_argument("--fold", type=_create_integer_parser(0), metavar="K", help="use only this fold of --folds")
    parser.add_argument("--seed", type=_create_integer_parser(0), default=0, metavar="N")
    parser.add_argument("--cache", metavar="DIR", help="keep the encoder's states here, for later or interrupted runs")
    parser.add_argument(
        "--log-with", action="append", metavar="TRACKER", help="an Accelerate tracker, such as tensorboard"
    )
    parser.add_argument("--log-dir", metavar="DIR", help="where trackers write (default: runs)")
    _add_recipe_options(parser)


def _add_recipe_options(parser: Parser) -> None:
    """Add `--recipe`, and an option for each field of `Recipe` that has argparse metadata."""
    recipe_group = parser.add_argument_group(
        "recipe", "Each option after the first overrides one setting of the recipe."
    )
    recipe_group.add_argument("--recipe", choices=RECIPES, default="fast")
    for field in fields(Recipe):
        options: dict[str, Any] = dict(field.metadata)
        if isinstance(field.default, bool):
            options["action"] = argparse.BooleanOptionalAction
        elif "type" in options:
            options["metavar"] = "N"
        if options:
            recipe_group.add_argument(f"--{field.name.replace('_', '-')}", **options)
