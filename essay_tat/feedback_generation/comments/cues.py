"""Phrases that signal a discourse element or a link between ideas.

A comment on an element needs the labeler and a cue to agree: praise needs both, and advice needs the absence of both.
"""

import re

from essay_tat.feedback_records import ElementType


def compile_phrases(phrases: str) -> re.Pattern[str]:
    """Return a case-insensitive pattern that matches any of the comma-separated regular expressions as whole words."""
    alternatives = "|".join(phrase.strip().replace(" ", r"\s+") for phrase in phrases.split(","))
    return re.compile(rf"(?<![\w'’-])(?:{alternatives})(?![\w'’-])", re.IGNORECASE)


ELEMENT_CUES: dict[ElementType, re.Pattern[str]] = {
    "position": compile_phrases(
        r"""should(?:n['’]?t)?, must, ought to, in my (?:opinion|view),
        I (?:\w+ )?(?:do not |don['’]?t )?(?:think|believe|feel|agree|disagree|support|oppose|prefer),
        I(?: am|['’]m) (?:\w+ )?(?:against|for|in favou?r)"""
    ),
    "evidence": compile_phrases(
        r"""for (?:example|instance), an(?:other)? example, according to,
        (?:study|studies|research|survey) (?:show|found)\w*,
        \d+ percent, \d+%, (?:author|article|text|passage) (?:says|states|explains|mentions), one time"""
    ),
    "counterclaim": compile_phrases(
        r"""(?:some|many|other)(?: \w+)? (?:(?:may|might|could|would|will) )?(?:say|argue|think|believe|claim|feel),
        (?:others|critics|opponents|skeptics|sceptics) (?:\w+ )?(?:say|argue|think|believe|claim|feel),
        (?:you|one|people) (?:may|might|could) (?:say|argue|think), on the other hand, I (?:understand|know) that,
        admittedly"""
    ),
    "conclusion": compile_phrases(
        r"""in conclusion, to conclude, in summary, to sum (?:it |this )?(?:all )?up, to summari[sz]e, all in all,
        in closing"""
    ),
}
# Weaker signs, which are enough to withhold the advice that an element is missing.
WEAK_ELEMENT_CUES: dict[ElementType, re.Pattern[str]] = {
    "evidence": compile_phrases(r"examples?, such as, paragraph \d+, \d\d+"),
    "counterclaim": compile_phrases(
        """although, (?:even )?though, however, some people, on the contrary, despite, I understand,
        (?:is|are) (?:false|wrong|untrue|not true|a myth)"""
    ),
    "rebuttal": compile_phrases("however, but, yet, still, nevertheless"),
    "conclusion": compile_phrases(
        "conclusion, overall, in the end, (?:that|this)(?: is|['’]?s) why, these reasons, as you can see, therefore"
    ),
}
# These phrases have no common meaning other than a link.
LINKING_PHRASES = compile_phrases(
    r"""however, therefore, furthermore, moreover,
    in addition(?!\W\s+to\b), additionally, for example, for instance, as a result,
    consequently, on the other hand, in contrast, similarly, likewise, nevertheless, meanwhile, although, even though,
    whereas, in conclusion, in fact, because(?! of\b), unless, otherwise, firstly, secondly, thirdly, lastly"""
)
TIME_PHRASES = compile_phrases(
    """suddenly, finally, eventually, meanwhile, afterwards?, at first, at last, after that, after a while, as soon as,
    the next (?:day|morning|week), (?:minutes|hours|days|weeks|months|years) later, later that (?:day|night),
    one (?:day|morning|night|evening), that (?:night|morning|evening|afternoon), last (?:summer|winter|year)"""
)
