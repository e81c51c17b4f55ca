"""Derive the UK spelling of each US word that has one, for texts/uk_spellings.txt."""

import re
from collections.abc import Collection

# Each pattern matches a whole US word, and captures the letters that the UK spelling replaces with the paired string.
US_TO_UK_RULES = (
    (
        r"(?!.*(?:size[drs]?|sizers|sizing|sizable)$|.*(?:[ae]i|pri|fri|whi)z)\w{3,}i(z)(?:e[dsr]?|ers|ing\w*|ation\w*|abl[ey])",
        "s",
    ),
    (r"\w*(?:emphasi|fantasi|synthesi|hypothesi)(z)(?:e[dsr]?|ers|ing)", "s"),
    (r"\w*(?:anal|paral|catal)y(z)(?:e[dr]?|ers|ing)", "s"),
    (r"co(z)(?:y|ier|iest|ily|iness)", "s"),
    (
        r"(?:un|dis|mis|mal|multi|water|tri)?(?:arbo|ardo|armo|behavio|cando|clamo|colo|demeano|enamo|endeavo|favo"
        r"|fervo|flavo|harbo|hono|humo|labo|neighbo|odo|parlo|ranco|rigo|rumo|savio|savo|splendo|tumo|valo|vapo|vigo)"
        r"()r(?:s|ed|ing|ings|ers?|y|ies|al|ally|abl[ey]|ites?|itism|ful|fully|less|hoods?|ly|liness|blind)?",
        "u",
    ),
    (r"(?:s?mo()l(?:d|der|t))(?:s|ed|ing|y)?", "u"),
    (
        r"(?:\w*cent|(?:kilo|centi|milli|nano)?(?:met|lit)|\w*theat|fib|calib|somb|meag|(?:lack)?lust|sab|spect|scept"
        r"|och)(er)(?:s|piece|pieces|glass)?",
        "re",
    ),
    (r"cent(er)(?:ed|ing)", "r"),
    (r"(?:out)?man(euver)s?", "oeuvre"),
    (r"(?:out)?man(euver)(?:ed|ing|able|ability)", "oeuvr"),
    (
        r"(?:un|re|mis)?(?:barre|beve|cance|channe|chise|counse|crue|dia|disheve|due|ename|equa|fue|funne|grove|initia"
        r"|jewe|labe|leve|libe|marsha|marve|mode|pane|peda|penci|pumme|quarre|rave|reve|riva|shove|shrive|signa"
        r"|snorke|spira|squirre|stenci|swive|bedevi|bejewe|caro|drive|grue|imperi|parce|snive|tria|backpeda|tota|towe|trave|tunne|yode)l()(?:ed|ing|ers?|est|ors?)|(?:marve|libe)l()ous(?:ly)?",
        "l",
    ),
    (r"wool()ens?|chil()i(?:es)?|tranquil()i(?:ty|zers?)", "l"),
    (r"jewel()ry", "le"),
    (r"worship()(?:ed|ing|ers?)", "p"),
    (r"(?:fulfi|enro|disti|insti|enthra|appa)(ll)(?:s|ments?)?|insta(ll)ments?|(?:ski|wi)(ll)ful(?:ly|ness)?", "l"),
    (r"(?:defen|offen|preten|licen)(s)e(?:s|less)?", "c"),
    (r"(?:un)?practi(c)(?:e[sd]?|ing)", "s"),
    (r"(?:catalog|dialog|analog|monolog|prolog|epilog)()s?", "ue"),
    (r"catalog()(?:ed|ing)", "u"),
    (r"(?:pro|kilo|milli)?gram()s?", "me"),
    (r"gr(a)y(?:s|ed|er|est|ing|ish|ness)?", "e"),
    (r"m(o)ms?", "u"),
    (r"(?:learn|burn|sunburn|dream|leap|lean|spoil)(ed)|(?:spel|misspel|spil|smel)(led)", "t"),
    (
        r"(?:p()ed(?:iatr|ophil)|(?:encyclop|orthop)()edi|(?:an|leuk)()emi|an()esthe|h()em(?:oglob|orrh|ophil)"
        r"|gyn()ecol|pal()eo[ln]|f()ec(?:es|al))\w*|medi()eval",
        "a",
    ),
    (r"f()et(?:us|uses|al)|diarrh()ea|()estrogen|m()ustache[sd]?", "o"),
    (r"(?:judg|acknowledg|abridg)()ment(?:s|al)?|ag()ing|(?:un)?lik()able|siz()able|liv()able|ax()", "e"),
    (r"stor()y", "e"),
    (r"alumin()um|special()t(?:y|ies)", "i"),
    (r"t(i)res?|p(a)jamas?", "y"),
    (r"(?:pay)?che(ck)(?:s|books?)?", "que"),
    (r"che(ck)ered", "qu"),
    (r"(?:snow)?plo(w)(?:s|ed|ing)?", "ugh"),
    (r"do()nuts?", "ugh"),
    (r"dra(f)t(?:s|y)?", "ugh"),
    (r"a(ir)planes?", "ero"),
    (r"s(k)eptic\w*|mollus(k)s?", "c"),
    (r"sul(f)(?:ur|uric|ates?|ides?)", "ph"),
    (r"art(i)facts?|(i)nquir(?:e[sd]?|ing|y|ies)", "e"),
    (r"(cu)rbs?", "ke"),
    (r"yog()urts?", "h"),
    (r"omelet()s?", "te"),
    (r"math()|focus()(?:ed|ing)", "s"),
)


def list_uk_spellings(us_words: Collection[str]) -> list[str]:
    """Return an entry in the format of `spelling_normalization` for each of `us_words` that has a UK spelling."""
    entries = []
    for pattern, uk_letters in US_TO_UK_RULES:
        for match in filter(None, map(re.compile(pattern).fullmatch, us_words)):
            start, end = match.span(match.lastindex or 0)
            entries.append("/".join((match.string[:start], uk_letters, match.string[start:end], match.string[end:])))
    return sorted(entries)
