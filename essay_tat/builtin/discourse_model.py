"""Rebuild the discourse labeler from the public corpora."""

import argparse
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from data_tat.errors import InputError
from datasets_asap import corpus as asap
from essay_tat.builtin.discourse_corpora import read_persuade
from essay_tat.builtin.discourse_genre import PromptTexts, fit_genre_classifier, read_asap_prompts
from essay_tat.builtin.discourse_training import cluster_topics, fit_discourse_model
from essay_tat.builtin.stories import read_stories
from essay_tat.cli.console import print_table
from essay_tat.resources import DISCOURSE_MODEL_DIRECTORY

NETWORK_COUNT = 2
TERMS = (
    "The discourse types are from PERSUADE (Crossley et al. 2024, github.com/scrosseye/persuade_corpus_2.0, "
    "CC BY 4.0), annotated by its raters. The genre classifier is also fitted on children's stories from African "
    f"Storybook and Pratham Books (github.com/global-asp, CC BY), and on ASAP. {asap.TERMS}"
)
REALIGNMENT_CAVEAT = (
    "PERSUADE's spans were realigned to the essays from a copy of the 2021 release that had lost its ids, and have "
    "not been compared with the official file."
)


def main(argv: Sequence[str] | None = None) -> None:
    """Parse `argv`, fit and save the model, and print the genre classifier's cross-validation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--persuade", type=Path, required=True, help="PERSUADE's CSV file, or JSONL with spans")
    parser.add_argument("--asap", type=Path, required=True, help="Kaggle's training_set_rel3.tsv")
    parser.add_argument("--stories", type=Path, required=True, help="a table of stories, in a column named text")
    parser.add_argument("--output", type=Path, default=DISCOURSE_MODEL_DIRECTORY, help="by default, the built-in model")
    arguments = parser.parse_args(argv)
    try:
        essays = read_persuade(arguments.persuade)
        prompts = [PromptTexts("Stories", False, read_stories(arguments.stories)), *read_asap_prompts(arguments.asap)]
    except InputError as error:
        parser.error(str(error))

    texts = [essay.text for essay in essays["train"]]
    topics = cluster_topics(texts)
    model = fit_discourse_model(essays["train"], essays["dev"], topics, NETWORK_COUNT)
    for topic in sorted(set(topics)):
        prompts.append(PromptTexts(f"PERSUADE topic {topic + 1}", True, list(compress(texts, topics == topic))))
    rows = fit_genre_classifier(model, prompts)
    is_official_file = ".csv" in arguments.persuade.suffixes
    model.save(arguments.output, TERMS if is_official_file else f"{TERMS} {REALIGNMENT_CAVEAT}")
    print_table(rows, "Genre classifier")


if __name__ == "__main__":
    main()
