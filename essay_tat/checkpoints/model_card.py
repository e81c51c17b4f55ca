"""Render the model card from a model's config, with widget examples that the model scores."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from huggingface_hub.repocard_data import eval_results_to_model_index

from configuration_tat import TATConfig, Trait
from datasets_asap.corpus import PROMPTS, TERMS
from essay_tat.checkpoints.distilled_encoder import ADAPTER_HASH_KEY
from essay_tat.checkpoints.markdown_pages import render_markdown_page
from essay_tat.formatting import format_metric, format_verdict_rows
from essay_tat.resources import SAMPLE_PATHS
from pipeline_tat import EssayScoringPipeline

CARD_TEMPLATE_PATH = Path(__file__).with_name("templates") / "card.md"
HUB_TAGS = ["automated-essay-scoring", "education"]
PIPELINE_TAG = "text-classification"


def render_model_card(scorers: Sequence[EssayScoringPipeline], model_id: str | None = None) -> str:
    """Render the card of one checkpoint, or the shared card of the built-in models.

    Args:
        scorers: A pipeline for each model to describe. The first one scores the widget examples.
        model_id: The directory name or Hub id that the card's usage code loads. None selects the built-in models' card.

    Returns:
        The card as Markdown with a YAML header.
    """
    configs = [scorer.model.config for scorer in scorers]
    metadata = ModelCardData(
        base_model=_get_training_metadata(configs[0]).get("encoder") or None,
        language="en",
        library_name="transformers",
        license=None if model_id else "mit",
        pipeline_tag=PIPELINE_TAG,
        tags=HUB_TAGS,
    )
    # The `eval_results` argument describes only one model, and the built-in models share a card.
    metadata["model-index"] = [entry for config in configs for entry in _build_model_index(config)] or None
    metadata["widget"] = _build_widget_examples(scorers[0])
    return render_markdown_page(
        CARD_TEMPLATE_PATH,
        metadata,
        models=[_build_template_context(config) for config in configs],
        model_id=model_id,
        has_flags=all(config.flags for config in configs),
        normalizes_names=all(config.neutral_names for config in configs),
        drops_unrelated=any(config.drop_unrelated for config in configs),
        truncates=any(config.truncate for config in configs),
    )


def _get_ordered_verdict(config: TATConfig) -> dict[str, Any]:
    """Return the verdict with its measured traits in rubric order. A saved config has sorted keys."""
    if not config.verdict:
        return {}
    traits = config.verdict["traits"]
    return config.verdict | {"traits": {name: traits[name] for name in config.traits if name in traits}}


def _get_training_metadata(config: TATConfig) -> dict[str, Any]:
    """Return the verdict's training metadata. If it has none, infer from the description whether ASAP's terms apply."""
    is_asap = config.description in (prompt.description for prompt in PROMPTS.values())
    return (config.verdict or {}).get("training") or {"terms": TERMS if is_asap else ""}


def _build_rubric_table(config: TATConfig) -> list[tuple[str, ...]]:
    """Return a header row and one row per trait, without the columns that are empty for every trait."""
    rows = [["Trait", "Scale", "Kind", "Levels", "Description"]]
    for trait in config.rubric.traits:
        levels = ", ".join(f"{score:g} is {level_name}" for level_name, score in _sort_levels(trait))
        rows.append([trait.name, trait.scale, trait.kind or "", levels, trait.description])
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))


def _sort_levels(trait: Trait) -> list[tuple[str, float]]:
    """Return each level's name and score, lowest score first. A saved config has them in alphabetical order."""
    return sorted(trait.levels.items(), key=itemgetter(1))


def _build_level_rows(config: TATConfig) -> list[list[str]]:
    """Return the trait, score and description of each level that has a description."""
    return [
        [trait.name, f"{score:g}", trait.level_descriptions[level_name]]
        for trait in config.rubric.traits
        for level_name, score in _sort_levels(trait)
        if level_name in trait.level_descriptions
    ]


def _build_fairness_rows(verdict: dict[str, Any]) -> list[list[str]]:
    """Return the column, label, essay count, QWK and SMD of each group in the verdict's optional "fairness"."""
    return [
        [row["column"], row["group"], f"{row['essays']:,}", format_metric(row["qwk"]), format_metric(row["smd"])]
        for row in verdict.get("fairness") or ()
    ]


def _build_template_context(config: TATConfig) -> dict[str, Any]:
    """Return the values that the card's template shows for one model."""
    verdict, total, training_metadata = (
        _get_ordered_verdict(config),
        config.rubric.total,
        _get_training_metadata(config),
    )
    weights = total.weights if total else {}
    summands = [
        name if weights[name] == 1 else f"{weights[name]:g} × {name}" for name in config.traits if name in weights
    ]
    return {
        "name": config.model_name,
        "description": config.description,
        "rubric_table": _build_rubric_table(config),
        "level_rows": _build_level_rows(config),
        "reference_length": config.reference_length,
        "total_trait": total and total.trait,
        "total_formula": " + ".join(summands),
        "essay_count": training_metadata.get("essays"),
        "data_terms": training_metadata.get("terms"),
        "is_distilled": ADAPTER_HASH_KEY in config.encoder_config,
        "prior_name": training_metadata.get("prior"),
        "prior_terms": training_metadata.get("prior_terms"),
        "verdict": verdict,
        "unmeasured_traits": [name for name in config.traits if name not in verdict.get("traits", {})],
        "fairness_rows": _build_fairness_rows(verdict),
        "results_table": verdict and format_verdict_rows(verdict),
        "check_rows": [[check["input"], check["result"]] for check in verdict.get("checks") or ()],
    }


def _build_model_index(config: TATConfig) -> list[dict[str, Any]]:
    """Return one model's `model-index` entries, which are empty if no trait has a QWK."""
    verdict = _get_ordered_verdict(config)
    results = [
        EvalResult(
            task_type=PIPELINE_TAG,
            task_name="Automated essay scoring",
            dataset_type="marked-essays",
            dataset_name=f"{config.description}; {verdict['method']}",
            metric_type="qwk",
            metric_name=f"QWK, {name}",
            metric_value=trait_verdict["qwk"],
        )
        for name, trait_verdict in verdict.get("traits", {}).items()
        if trait_verdict["qwk"] is not None
    ]
    return eval_results_to_model_index(config.model_name, results) if results else []


def _build_widget_examples(scorer: EssayScoringPipeline) -> list[dict[str, Any]]:
    """Score the sample essays, and return them as the Hub's `widget` entries."""
    essays = {path.stem.replace("-", " ").capitalize(): path.read_text("utf-8").strip() for path in SAMPLE_PATHS}
    return [
        {"example_title": title, "text": text, "output": scorer.build_label_rows(scorer(text))}
        for title, text in essays.items()
    ]
