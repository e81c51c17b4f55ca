"""The discourse labeler on PERSUADE: each sentence's type, confident sentences and missing elements."""

import argparse
import time
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.tables import TableRows, print_table
from essay_tat.builtin.discourse_corpora import AnnotatedEssay, read_persuade
from essay_tat.builtin.discourse_training import cluster_topics, compute_f1_scores, fit_discourse_model
from essay_tat.feedback_generation.sentences import split_sentences
from essay_tat.feedback_generation.structure.labeler import DiscourseLabeler, EssayStructure
from essay_tat.feedback_generation.structure.network import ELEMENT_TYPES, NO_ELEMENT

MACRO_F1 = "Discourse type of a sentence, macro F1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options to `parser`."""
    parser.add_argument("--persuade", type=Path, help="the file of PERSUADE that the labeler was built from")
    parser.add_argument("--persuade-split", choices=("dev", "test"), default="test")
    parser.add_argument(
        "--unseen-topics", action="store_true", help="also train a network without a third of PERSUADE's topics"
    )


def compute_sentence_f1(essays: Sequence[AnnotatedEssay], structures: Sequence[EssayStructure]) -> NDArray[np.float64]:
    """Return each type's F1 over all sentences. A sentence's label is the class of most of its characters."""
    labels, predictions = [], []
    for essay, structure in zip(essays, structures, strict=True):
        sentences = split_sentences(essay.text)
        classes = {element["start"]: ELEMENT_TYPES.index(element["type"]) for element in structure.elements}
        labels += essay.compute_class_shares(sentences).argmax(1).tolist()
        predictions += [classes.get(start, NO_ELEMENT) for start, _ in sentences]
    return compute_f1_scores(labels, predictions)


def format_macro_f1(labeler: DiscourseLabeler, essays: Sequence[AnnotatedEssay]) -> str:
    """Return the macro F1 of `labeler` without its genre classifier."""
    structures = [labeler.analyze_text(essay.text, assume_argument=True) for essay in essays]
    return f"{compute_sentence_f1(essays, structures).mean():.3f}"


def format_share(outcomes: Sequence[bool]) -> str:
    """Return the share of true `outcomes` with its counts, such as "25% (1 of 4)"."""
    return f"{np.mean(outcomes):.0%} ({sum(outcomes):,} of {len(outcomes):,})" if outcomes else "none"


def measure_precision(essays: Sequence[AnnotatedEssay], structures: Sequence[EssayStructure]) -> dict[str, str]:
    """Return, for each type, how often a confident sentence has it, and how often a listed absence is real."""
    confident_results, missing_results = {}, {}
    for index, name in enumerate(ELEMENT_TYPES):
        is_correct, is_absent, absence_count = [], [], 0
        for essay, structure in zip(essays, structures, strict=True):
            spans = [(item["start"], item["end"]) for item in structure.confident_elements if item["type"] == name]
            is_correct += [bool(shares.argmax() == index) for shares in essay.compute_class_shares(spans)]
            lacks_element = not essay.compute_presence()[index]
            absence_count += lacks_element
            if name in structure.missing_elements:
                is_absent.append(lacks_element)
        confident_results[f"Confident sentences that are right, {name}"] = format_share(is_correct)
        missing_results[f"Listed as missing and really absent, {name}"] = (
            f"{format_share(is_absent)}; {absence_count} essays lack it"
        )
    return confident_results | missing_results


def measure_unseen_topics(splits: dict[str, list[AnnotatedEssay]], split: str) -> dict[str, str]:
    """Compare one network that never saw a third of the topics with one of the built-in ones, on those topics."""
    all_topics = cluster_topics([essay.text for essays in splits.values() for essay in essays])
    split_ends = np.cumsum([len(essays) for essays in splits.values()])
    topics = dict(zip(splits, np.split(all_topics, split_ends[:-1]), strict=True))
    is_seen = {name: indices % 3 > 0 for name, indices in topics.items()}
    train, dev = (list(compress(splits[name], is_seen[name])) for name in ("train", "dev"))
    new_labeler = DiscourseLabeler(fit_discourse_model(train, dev, topics["train"][is_seen["train"]], 1))
    built_in_labeler = DiscourseLabeler.load()
    del built_in_labeler.model.networks[1:]
    essays = list(compress(splits[split], ~is_seen[split]))
    return {
        f"{MACRO_F1}, one network trained {name} the topics of {len(essays)} essays": format_macro_f1(labeler, essays)
        for name, labeler in (("with", built_in_labeler), ("without", new_labeler))
    }


def measure_accuracy(arguments: argparse.Namespace) -> TableRows:
    """Return rows of the measure's name, an empty cell for Harper, which labels no structure, and our result."""
    if not arguments.persuade:
        return []
    splits, labeler = read_persuade(arguments.persuade), DiscourseLabeler.load()
    essays = splits[arguments.persuade_split]
    start_time = time.process_time()
    structures = [labeler.analyze_text(essay.text) for essay in essays]
    milliseconds = 1000 * (time.process_time() - start_time) / len(essays)
    f1_scores = compute_sentence_f1(essays, structures)
    unbroken_essays = [AnnotatedEssay(essay.text.replace("\n", " "), essay.elements) for essay in essays]
    results = {
        f"{MACRO_F1} on the {arguments.persuade_split} split": f"{f1_scores.mean():.3f}",
        **{f"F1, {name}": f"{score:.2f}" for name, score in zip(ELEMENT_TYPES, f1_scores, strict=True)},
        f"{MACRO_F1}, without the genre classifier": format_macro_f1(labeler, essays),
        f"{MACRO_F1}, without that or paragraph breaks": format_macro_f1(labeler, unbroken_essays),
        "Arguments that get an outline": format_share([bool(structure.elements) for structure in structures]),
        **measure_precision(essays, structures),
        "CPU time of an essay's structure": f"{milliseconds:.0f} ms",
    }
    if arguments.unseen_topics:
        results |= measure_unseen_topics(splits, arguments.persuade_split)
    return [[name, "", result] for name, result in results.items()]


def main() -> None:
    """Print this benchmark's rows by themselves."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    if not (arguments := parser.parse_args()).persuade:
        parser.error("--persuade is required")
    print_table([["measure", "result"], *([name, result] for name, _, result in measure_accuracy(arguments))])


if __name__ == "__main__":
    main()
