"""Generated files with the columns of ASAP, ASAP 2.0 and ELLIPSE, from which a tiny `general` can be fitted."""

import random

import tiny

from datasets_asap.corpus import PROMPTS
from essay_tat.builtin.general_corpora import ASAP2_GROUP_COLUMNS, ELLIPSE_TRAITS

ASAP_PROMPT_ESSAY_COUNT = 8
ASAP2_ESSAY_COUNT = 60
ELLIPSE_ESSAY_COUNT = 30


def generate_corpus_rows(count, seed):
    """Return rows like `tiny.generate_labeled_rows`, with a `quality` from 0 to 1. Better essays tend to be longer."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        ideas, grammar = 1 + index % 5, rng.randint(1, 5)
        essay = tiny.generate_essay(ideas, grammar, rng.randint(4, 7) + (ideas + grammar) // 5, f"{seed} {index}")
        rows.append({"essay": essay, "Ideas": ideas, "Grammar": grammar, "quality": (ideas + grammar - 2) / 8})
    return rows


def generate_asap_rows(prompt_number):
    prompt, rows = PROMPTS[prompt_number], []
    rater_count = 2 if prompt.is_rater_sum else 1
    holistic, *traits = prompt.rubric.traits

    def get_rater_label(trait, fraction):
        return round((trait.min + fraction * trait.span) / rater_count)

    for index, row in enumerate(generate_corpus_rows(ASAP_PROMPT_ESSAY_COUNT, f"ASAP {prompt_number}")):
        labels = {
            trait.name: get_rater_label(trait, (row["Grammar" if trait.kind == "mechanics" else "Ideas"] - 1) / 4)
            for trait in traits
        }
        holistic_label = get_rater_label(holistic, row["quality"])
        if total := prompt.rubric.total:
            holistic_label = int(sum(weight * labels[name] for name, weight in total.weights.items()))
        rater_cells = {"domain1": holistic_label} | {f"trait{number}": "" for number in range(1, 7)}
        rater_cells |= {f"trait{number}": label for number, label in enumerate(labels.values(), 1)}
        rows.append(
            {"essay_id": 100 * prompt_number + index, "essay_set": prompt_number, "essay": row["essay"]}
            | {f"rater{rater}_{suffix}": cell for rater in (1, 2) for suffix, cell in rater_cells.items()}
            | {"rater3_trait1": "", "domain1_score": rater_count * holistic_label}
        )
    return rows


def generate_asap2_rows(split):
    return [
        {"full_text": row["essay"], "score": round(1 + 5 * row["quality"]), "prompt_name": f"Prompt {index % 2}"}
        | dict.fromkeys(ASAP2_GROUP_COLUMNS, ("No", "Yes")[index >= ASAP2_ESSAY_COUNT // 2])
        for index, row in enumerate(generate_corpus_rows(ASAP2_ESSAY_COUNT, split))
    ]


def generate_ellipse_rows(split="train"):
    return [
        {"full_text": row["essay"]}
        | {name: row["Grammar" if name in ("Syntax", "Grammar", "Conventions") else "Ideas"] for name in ELLIPSE_TRAITS}
        for row in generate_corpus_rows(ELLIPSE_ESSAY_COUNT, "ELLIPSE" if split == "train" else f"ELLIPSE {split}")
    ]


def write_asap_plus_plus(directory):
    """Write trait labels for the essays of ASAP's prompts 1 to 6, and return `directory`."""
    persuasive_columns = "Content", "Organization", "Word Choice", "Sentence Fluency", "Conventions"
    source_based_columns = "Content", "Prompt Adherence", "Language", "Narrativity"
    for prompt_number in range(1, 7):
        columns, minimum = (persuasive_columns, 1) if prompt_number < 3 else (source_based_columns, 0)
        rows = [
            {"Essay ID": 100 * prompt_number + index} | dict.fromkeys(columns, minimum + round(3 * row["quality"]))
            for index, row in enumerate(generate_corpus_rows(ASAP_PROMPT_ESSAY_COUNT, f"ASAP {prompt_number}"))
        ]
        tiny.write_csv(directory / f"Prompt-{prompt_number}.csv", rows)
    return directory


def write_corpora(directory):
    """Write the four files, and return the arguments of `python -m essay_tat.builtin` that name them."""
    asap_rows = [row for prompt_number in PROMPTS for row in generate_asap_rows(prompt_number)]
    return [
        tiny.write_csv(directory / "asap.csv", asap_rows),
        *("--asap2", tiny.write_csv(directory / "asap2.csv", generate_asap2_rows("train"))),
        *("--asap2-test", tiny.write_csv(directory / "asap2-test.csv", generate_asap2_rows("test"))),
        *("--ellipse", tiny.write_csv(directory / "ellipse.csv", generate_ellipse_rows())),
    ]
