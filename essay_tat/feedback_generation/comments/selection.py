"""Select the most useful comments, and assign each to a trait of the scoring model's rubric."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from configuration_tat import TATConfig, Trait
from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_generation.comments.candidates import EMPTY_SPAN, Candidate, Rule
from essay_tat.feedback_generation.comments.error_patterns import ERROR_RULES
from essay_tat.feedback_generation.comments.next_steps import ANY_TEXT_RULES, PROSE_RULES
from essay_tat.feedback_generation.comments.strengths import STRENGTH_RULES
from essay_tat.feedback_records import CommentRecord
from essay_tat.formatting import format_trait_name
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait
from pipeline_tat import TraitScore

MAX_STRENGTHS, MAX_NEXT_STEPS = 2, 3
MIN_PRAISED_ESSAY_WORDS = 30
WEAKEST_TRAIT_BONUS = 1.0
REPEATED_TRAIT_PENALTY = 1.5  # for each comment already selected on the same trait
NEXT_LEVEL_PRIORITY = 6.0
TOPIC_PREFIX_LENGTH = 5
# Topics that contradict each other, as a strength and a next step of one essay.
_CONFLICTING_TOPICS = {"openings": "sentence boundaries", "reasoning": "claim"}


def write_comments(
    essay: EssayAnalysis, scores: Mapping[str, TraitScore], config: TATConfig
) -> dict[str, CommentRecord]:
    """Run the comment rules on an essay, and select from their output.

    Args:
        essay: The essay's measurements.
        scores: Its scores, which rank the next steps and choose the rubric's next level. A trait may be missing.
        config: The config of the model that scored it.

    Returns:
        Up to `MAX_STRENGTHS` strengths, and then up to `MAX_NEXT_STEPS` next steps, each in order of usefulness.
        A key is the comment's kind and topic, so it does not depend on the wording or on the other comments.
    """
    traits = config.rubric.traits
    aspects = {trait.name: match_general_trait(trait) for trait in traits}
    ranked_traits = _rank_traits(scores, config) if essay.is_valid_prose else []

    def assign_traits(rules: Iterable[Rule]) -> list[tuple[str, Candidate]]:
        return [(_choose_trait(candidate, aspects), candidate) for candidate in _run_rules(essay, rules)]

    rules = [*ANY_TEXT_RULES]
    rules += ERROR_RULES if "not_english" not in essay.flags else ()
    rules += PROSE_RULES if essay.is_valid_prose else ()
    candidates = [*assign_traits(rules), *_describe_next_level(ranked_traits, scores)]
    weakest_names = [trait.name for trait in ranked_traits if aspects[trait.name] not in (None, HOLISTIC_TRAIT)][:1]
    next_steps = _select(candidates, MAX_NEXT_STEPS, weakest_names)

    can_praise = essay.is_valid_prose and essay.word_count >= MIN_PRAISED_ESSAY_WORDS
    criticized_topics = {candidate.topic for _, candidate in candidates}
    criticized_spans = {candidate.span for _, candidate in next_steps} - {EMPTY_SPAN}
    strengths = [
        (trait_name, candidate)
        for trait_name, candidate in assign_traits(STRENGTH_RULES if can_praise else ())
        if criticized_topics.isdisjoint({candidate.topic, _CONFLICTING_TOPICS.get(candidate.topic)})
        and candidate.span not in criticized_spans
    ]
    return _build_records("strength", _select(strengths, MAX_STRENGTHS)) | _build_records("next_step", next_steps)


def _run_rules(essay: EssayAnalysis, rules: Iterable[Rule]) -> Iterator[Candidate]:
    """Yield the candidates of `rules`. None quotes a personal sentence, or any part of a sensitive essay."""
    for rule in rules:
        for candidate in rule(essay):
            if not essay.is_sensitive and not essay.is_personal(candidate.span):
                yield candidate
            elif not candidate.quotes_essay:
                yield replace(candidate, span=EMPTY_SPAN)


def _rank_traits(scores: Mapping[str, TraitScore], config: TATConfig) -> list[Trait]:
    """Return the traits from weakest to strongest, without a total and those that the model did not learn."""
    rubric, findings = config.rubric, (config.verdict or {}).get("traits", {})
    traits = [
        trait
        for trait in rubric.traits
        if trait.name in scores
        and findings.get(trait.name, {}).get("finding") != "nothing"
        and not (rubric.total and rubric.total.trait == trait.name)
    ]
    return sorted(traits, key=lambda trait: (scores[trait.name]["raw"] - trait.min) / trait.span)


def _describe_next_level(
    ranked_traits: Sequence[Trait], scores: Mapping[str, TraitScore]
) -> Iterator[tuple[str, Candidate]]:
    """Yield the description of the next level, for the weakest trait that has one."""
    for trait in ranked_traits:
        next_score = min(
            (score for score in trait.levels.values() if score > scores[trait.name]["score"]), default=None
        )
        if next_score is not None and (
            description := " ".join((trait.get_level_description(next_score) or "").split())
        ):
            level = f"“{label}”" if (label := trait.get_level_label(next_score)) else f"level {next_score:g}"
            text = f"To reach {level} in {format_trait_name(trait.name)}, aim for this: “{description}”"
            yield trait.name, Candidate("next level", HOLISTIC_TRAIT, NEXT_LEVEL_PRIORITY, text)
            return


def _choose_trait(candidate: Candidate, aspects: Mapping[str, str | None]) -> str:
    """Return the name of the model's trait that matches `candidate`, or else `candidate.aspect`."""
    names = [name for name, aspect in aspects.items() if aspect == candidate.aspect]
    prefix = candidate.topic[:TOPIC_PREFIX_LENGTH].strip()
    return max(names, key=lambda name: prefix in name.lower(), default=candidate.aspect)


def _select(
    candidates: Sequence[tuple[str, Candidate]], max_count: int, weakest_names: Sequence[str] = ()
) -> list[tuple[str, Candidate]]:
    """Select greedily by priority, with one comment per topic and a preference for different traits."""
    selected: list[tuple[str, Candidate]] = []

    def compute_usefulness(pair: tuple[str, Candidate]) -> float:
        trait_name, candidate = pair
        repeat_count = sum(other.aspect == candidate.aspect for _, other in selected)
        bonus = WEAKEST_TRAIT_BONUS if trait_name in weakest_names else 0
        return candidate.priority + bonus - REPEATED_TRAIT_PENALTY * repeat_count

    while candidates and len(selected) < max_count:
        selected.append(best := max(candidates, key=compute_usefulness))
        candidates = [pair for pair in candidates if pair[1].topic != best[1].topic]
    return selected


def _build_records(
    kind: Literal["strength", "next_step"], selected: Iterable[tuple[str, Candidate]]
) -> dict[str, CommentRecord]:
    return {
        f"{kind}-{candidate.topic.replace(' ', '_')}": CommentRecord(
            kind=kind, trait=name, text=candidate.text, start=candidate.span[0], end=candidate.span[1]
        )
        for name, candidate in selected
    }
