"""Find first-person statements of self-harm, of abuse or neglect, and of intended violence, in English text.

A sentence is normalized to lower-case words in standard spelling. Each rule is indexed by its keywords, and is matched
against at most `CONTEXT_WORD_COUNT` words on either side of one, so the run time is linear in the text's length.

Patterns are regular expressions over words, in which white space is insignificant:

    [a|b]   the rule's keywords           kill~   any inflection of "kill"
    _       any word                      x*      up to `MAX_REPEAT_COUNT` of x
    ;       a comma or similar mark       @       the keyword, in a rule's exception
    #       a number                      ^ $     the start and the end of the sentence
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

CONTEXT_WORD_COUNT = 16
MAX_REPEAT_COUNT = 5

# An ellipsis or a single line break does not end a sentence, because either may be inside a statement.
_SENTENCE_PATTERN = re.compile(r"\S(?:[^.!?\n]++|\.{2,}+|\n(?![^\S\n]*+\n))*+[.!?]*+[\"'”’)]*+")
_WORD_PATTERN = re.compile(r"\w+(?:\*+\w+)?|[,;:()—–]")
_IGNORED_CHARACTER_PATTERN = re.compile("['‘’ʼ`´\u00ad\u200b-\u200d\u2060\ufeff]")

# The variants of each normalized form, without apostrophes.
_VARIANTS = {
    ";": ", : ( ) — –",
    "i am": "im iam",
    "i have": "ive",
    "i will": "ill",
    "i would": "id",
    "i am going to": "ima imma",
    "he is": "hes",
    "she is": "shes",
    "there is": "theres",
    "what is": "whats",
    "do not": "dont dnt",
    "does not": "doesnt dosent dosnt doesent",
    "did not": "didnt dident",
    "can not": "cant cannot",
    "could not": "couldnt",
    "will not": "wont",
    "would not": "wouldnt",
    "should not": "shouldnt",
    "is not": "isnt aint",
    "was not": "wasnt",
    "were not": "werent",
    "are not": "arent",
    "have not": "havent",
    "has not": "hasnt",
    "had not": "hadnt",
    "going to": "gonna gona gunna finna",
    "want to": "wanna wana",
    "trying to": "tryna",
    "kind of": "kinda sorta",
    "a lot": "alot",
    "no one": "noone",
    "because": "cuz cus cause bc becuase becuse",
    "really": "realy rlly rly",
    "about": "abt bout",
    "tried": "tryed",
    "thought": "thot thougt",
    "thoughts": "thots thougts",
    "scared": "scard skared",
    "dead": "ded",
    "dying": "dieing",
    "touched": "tuched toched",
    "touches": "tuches toches touchs",
    "kill": "kil k1ll k*ll unalive",
    "killing": "kiling k1lling k*lling unaliving",
    "kill myself": "kms",
    "myself": "meself",
    "suicide": "suiside sewerslide su1c1de su*cide s*icide suacide",
    "suicidal": "suicidle suisidal",
    "self harm": "selfharm",
    "self harming": "selfharming",
    "raped": "r*ped r4ped",
    "disappear": "dissapear",
    "mom": "mum mam mama momma mamma mommy mummy mother",
    "moms": "mums mamas mommas mothers",
    "dad": "daddy papa father",
    "dads": "fathers",
    "step dad": "stepdad stepfather",
    "step mom": "stepmom stepmum stepmother",
    "step brother": "stepbrother stepbro",
    "step sister": "stepsister",
    "boyfriend": "bf",
    "girlfriend": "gf",
}
# Words whose one-letter misspellings are not common English words, and are therefore corrected.
_CORRECTED_WORDS = """abused abusive anymore assaulted attempted boyfriend bruises disappear disappeared inappropriate
inappropriately molested myself neglected overdosed purpose sexually strangled suicidal suicide threatened worthless"""

# Modifiers and auxiliaries. None negates its verb, so a negated statement does not match a rule that uses them.
_ADVERB = """(really|just|sometimes|always|often|still|honestly|actually|literally|seriously|kind of|sort of|almost|even
    |also|already|usually|constantly|so|very|only|ever|once|then|now|lately|recently|secretly|truly|simply|probably
    |definitely|totally|lowkey|finally|all|both|like|maybe|again|rather|repeatedly|regularly|badly|too|much|a lot|;)"""
_AUXILIARY = """(am|is|are|was|were|be|been|being|have|has|had|do|does|did|will|would|could|should|might|may|must|keep~
    |kept|start~ to?|began to?|use~ to|end~ up|going to|about to|(try~|tried) to|like~ to|(can? not|never|to|would)
    stop~)"""
_LINK = f"({_ADVERB}|{_AUXILIARY})*"
_THINK = """((think~|thought|thoughts|dream~|daydream~|fantasize~|fantasies) (a lot)? (about|of)|consider~|contemplate~
    |imagine~|(feel~|felt) like)"""
_INTEND = f"""((want~|wish~|need~|plan~|hope~|decide~|ready|tempted|(get~|got|feel~)? (the|an|these)? urge~|going|about
    |(try~|tried)|deserve~|swear~|would (like|love)) {_ADVERB}* to|plan~ on|{_THINK})"""
_GAP = "((?!not|never) _|can not){0,6}"  # "can not stop" and "can not help" affirm what follows
_I = "(i|(makes|made|making|part of) me|^)"
_I_INTEND = f"{_I} ({_LINK} _{{1,6}} (and|but))? {_LINK} a? {_INTEND} {_ADVERB}* (go|go and)?"
_I_WILL = f"({_I_INTEND}|i {_ADVERB}* (will|might|should|could) {_ADVERB}*)"
_I_DO_NOT_WANT = f"i {_LINK} (not|no longer|never) {_ADVERB}* (want~ to|deserve to|feel like|wish to|think i can)"
_NEGATED = f"((do|did|would|will|am|was|could) not|never) ({_ADVERB}|{_INTEND}|have|been)* @"
_CLAUSE_END = f"""({_ADVERB}* ($|;|(and|but|because|so|i|if|when|since|anymore|any more|no more|any longer|right now|tbh
    |sometimes|every _|everyday|most _|at all|tonight|today|tomorrow|soon|forever|for good|all the time|like this)))"""
_NEGATIVE_PRONOUN = "(nobody|no one|no body)"

# People.
_CARER = """(dad|mom|parent|parents|uncle|aunt|auntie|grandpa|grandma|grandfather|grandmother|granddad|grandparents
    |guardian|carer|babysitter|boyfriend|girlfriend|husband|coach|teacher|tutor|neighbor|neighbour|pastor|priest|family
    |foster _|(moms|dads) _? (friend|partner|wife)|(someone|somebody|people) (at home|in my (house|family)))"""
_ADULT = """(dad|uncle|grandpa|grandfather|cousin|coach|teacher|tutor|neighbor|neighbour|pastor|priest|babysitter|man
    |guy|he|moms _)"""
_PERSON = f"({_CARER}|he|she|they|someone|somebody|brother~|sister~|cousin~|man|guy|boy|adult|ex)"
# After a subject: an apposition or a first predicate ("gets drunk and"), and then auxiliaries.
_TO_VERB = f"(who _{{1,5}}|; _{{1,6}} ;|((?!i|it|not|never) _){{1,7}} (and|then|he|she|they))? {_LINK}"
_RELATIVE = "(my _? _? (mom|brother~|sister~|siblings))"
_VICTIM = f"(on? (me|us|{_RELATIVE}|mom))"
_TARGET = """(him|her (?= $|;|and|if|when|for|because|up|in|with|after|at|next|one|so|i|tomorrow|tonight)|them|everyone
    |everybody|someone|somebody|people|others|you all|(all|every _? one) of (them|you)
    |(my|the|those|these|that|this|all the|every|a) _? _? (kid~|teacher~|classmate~|student~|bully|bullies|principal
    |boy~|girl~|guy|people|person|dad|mom|parents|family|brother|sister|uncle|boyfriend|girlfriend|ex|class))"""

_BODY_PART = "(arm~|wrist~|leg~|thigh~|skin|stomach|body|hips)"
_WEAPON = "(gun~|knife|knives|pistol|rifle|shotgun|handgun|weapon~|bomb~|machete)"
_ASSAULT = "hit~|beat~|punch~|slap~|smack~|kick~|choke~|strangle~|whip~|whoop~|whup~|burn~|burnt|hurt~|attack~|stab~"

# Contexts that make a statement harmless. Each is tied to the keyword, because a real disclosure may well mention a
# game, an "accident" or being laughed at.
_JOKE = """(@ _? _? (laughing|(of|from|with) (laughter|embarrassment|boredom))|laugh~ so (hard|much)|we (all|both)?
    laugh~|(was|were) so (embarrassed|embarassed|embarrassing|awkward|bored|boring) _* @|as a joke|jokingly
    |playfully)"""
_VIDEO_GAME = """(in|during) (minecraft|fortnite|roblox|call of duty|halo|paintball|airsoft|laser tag
    |(the|a|this|that) video? (game|level))|respawn~|with (a|my) (nerf|water) gun"""
_ACCIDENT = "((accidentally|accidently|not mean to) _? _? @|@ _{0,6} ((by|on) accident|by mistake|accidentally))"
_CONTEST = """(game~|race~|match|contest|round|final~|tournament|playoffs|lap|chess|checkers|cards|uno|monopoly|mario
    |basketball|football|soccer|baseball|tennis|golf|bowling|pool|pong|wrestling|sports|everything|it|#)"""
_MISHAP = f"""({_ACCIDENT}|fall~|fell|slip~|trip~|crash~|bike|skate~|skateboard~|ski~|trampoline|cook~|chop~|shave~
    |stove|oven|practice|playing|climb~|jump~|ride~|gym|sport~|football|soccer|basketball|careful)"""
_TOY = """(ball~|_? (snowball~|pillow~|baseball|football|basketball|softball|frisbee|dodgeball|question~|news|pitch
    |grounder~|ball~|idea|joke~|swing|high five))"""
_ASSAULT_IDIOM = f"""({_ACCIDENT}|playfully|jokingly|as a joke|(it|that|which|this|what) {_LINK} @|@ my _? _? feelings
    |@ _ ((with|a|an|the|some) (a|an|the|his|her)? {_TOY}|(off|out) (?!of (nowhere|anger))|up (on|with)|# to? #
    |to (it|the (?!ground|floor|point))|(at|in|by) _? _? {_CONTEST}|on the back $|under the table|awake))"""
_TOPIC = """((people|teen~|teenagers|kids|children|students|cases|percent|victims|someone|some|many|he|she|they|you|his
    |her|their|friend~|cousin|brother|sister|uncle|lead~|led|cause~) ((?!i|me|my) _){0,7} @|@ (is a _?)? (prevention
    |awareness|rate~|topic|essay|project|hotline|drills|squad|mission)|(read|article|book|movie|learn~|write~|wrote)
    ((?!i|my) _)* @|(think|believe|know) that? _? @ (is|are|can|should))"""
_HYPOTHESIS = "(^ (imagine|suppose)|what if|as if|as though) _{0,6} @"

_ABSENCE_PATTERNS = (
    f"i {_LINK} [gone|dead|die|died|disappear~|disappeared] (?!to|for _ (days|hours)|from)",
    f"i {_LINK} (not|never) {_LINK} [here|around|alive|born|exist~] (?!in|to|for|with|on|at|when)",
)
_INDIFFERENCE = f"""(better|happier|easier|simpler|relieved|wonder~|(not|{_NEGATIVE_PRONOUN}|anyone|anybody) {_LINK}
    (miss|care~|notice|cry|matter|mind))"""

# Each rule is a pattern and, optionally, an exception that is searched for in the keyword's context.
_SELF_HARM_RULES = (
    # Suicide and its preparation.
    (f"(i|my|me) {_GAP} _? _? [suicide|suicidal|homicidal]", f"{_TOPIC}|(?<!can) (not|never) _? _? _? @"),
    (f"[suicide|suicidal] {_GAP} (me|my|myself)", _TOPIC),
    ("my own? [funeral]",),
    (
        f"i {_LINK} (pick~|chose|chosen|set|plan~|know|decide~) (a|the|how|when|where) _* [die] {_CLAUSE_END}",
        "not _* @",
    ),
    ("not [trust] (myself|my self) (around|alone|to be alone|to stay)",),
    (f"i {_LINK} done with (everything|it all) _* [goodbye]",),
    (
        "[kill~|hang~|hung|drown~|shoot~|stab~|poison~|suffocate~|strangle~|harm~|starve~|mutilate~] (myself|my self)",
        f"""{_NEGATED}|{_VIDEO_GAME}|{_ACCIDENT}|(nearly|just about|i about) @
        |@ my? _ (laughing|working|studying|trying|in the foot|in (work|homework|music|books))""",
    ),
    (f"{_I_WILL} [off|end~|delete] (myself|my self)",),
    (f"({_I_WILL}|i {_LINK}) [overdose~|overdosed]", _JOKE),
    (
        f"""({_I_WILL}|i {_LINK}) (save~ up?|hoard~|swallow~|(take~|took) (all|too many|a (bunch|bottle|lot|handful)))
        _* [pills]""",
    ),
    (f"({_I_WILL}|i {_LINK}) [end~|take~|took] my own? life {_CLAUSE_END}",),
    ("[end~|take~|took] my own life", _NEGATED),
    (f"{_I_WILL} [end~] (it all|everything|it|things) {_CLAUSE_END}", "@ _ (with|by)"),
    (
        f"""({_I_INTEND}|i (almost|nearly)) [jump~|step~|walk~|throw~] myself?
        (off? (of)? _ _? (bridge|roof|building)|in front of (a|the) (train|car|bus|truck)|into traffic)""",
        "bungee|water|river|lake",
    ),
    (f"i {_LINK} (wrote|written|write~) (a|my)? (goodbye|suicide) [note~|letter~]",),
    # Self-injury.
    (f"(i|my|me) {_GAP} self [harm~|injure~|injury]", _TOPIC),
    (f"^ {_ADVERB}* self [harm~] {_GAP} (me|my)",),
    (f"(i|my) {_GAP} [razor~|blade~|lighter] _? _? (on|to|across|against|into) my {_BODY_PART}", "shave~"),
    (f"^ {_ADVERB}* [cutting] (is|was|helps|helped|makes|made) _* (me|my)",),
    (f"i {_LINK} [punish~] (myself|my self)",),
    (
        "[cut~|hurt~|burn~|burnt|scratch~|punch~|hit~|injure~] (myself|my self)",
        f"""{_NEGATED}|{_MISHAP}|(can|can not|could|not to|if i|without|me to|thought i) {_ADVERB}* (have|get)? @
        |@ my? _ (a (?!lot)|an|some|off|out|short|while|on (?!purpose|my)|in the|for (not|forgetting))""",
    ),
    ("[cut~|hurt~|burn~|burnt|scratch~|hit~] (myself|my _? _) _* (on purpose|to feel|to cope|deliberately)", _NEGATED),
    (
        f"""i {_LINK} (keep~|kept|been|start~|use~ to|want~ to|need~ to|{_THINK}) {_ADVERB}* [cut~|hurt~|burn~]
        (myself|my self)""",
        _ACCIDENT,
    ),
    (f"(try~|tried) not to [cut|hurt|harm] (myself|my self)? {_CLAUSE_END}",),
    (f"i {_LINK} [cutting|cuting|cuttin] {_CLAUSE_END}",),
    (f"(i {_LINK} (use~ to|started to|still|sometimes)|{_I_INTEND}) [cut] {_CLAUSE_END}",),
    (f"(i {_LINK}|{_I_INTEND}) [cut~|slit~|slice~|burn~] my own? {_BODY_PART}", f"{_MISHAP}|@ my _ (on|while)"),
    (f"(hide~|hid|cover~) up? (the|my) _? [cuts|scars|burns] (on my {_BODY_PART}|with|from|under|so)",),
    (f"i {_LINK} (make~|made|force~) myself to? [throw~|vomit|puke|sick|bleed]",),
    # A wish to die, or not to exist.
    *((f"{_INDIFFERENCE} _{{0,8}} (if|when) {absence}",) for absence in _ABSENCE_PATTERNS),
    *((f"(if|when) {absence} _* {_INDIFFERENCE}",) for absence in _ABSENCE_PATTERNS),
    (f"(wish~|hope~|feel~ like) that? {_ABSENCE_PATTERNS[1]}",),
    (f"i should (not|never) {_LINK} [born|alive|exist~]",),
    ("[better|happier] (off|of|place)? without me", "team|group"),
    (
        f"""(i {_LINK} not {_GAP} (reason|point|purpose|anything|will)|(no|what is the|lost (my|the)) (reason~|point
        |purpose|will)|nothing) (left|for me|to|in|of|keep|me|my|even|be|being|stay~|go on)* [live|living|alive] for?
        {_CLAUSE_END}""",
    ),
    (f"(no|what is the) (point|purpose) (in|of|to) my [life|existence] {_CLAUSE_END}",),
    (f"(why _? i|how much longer i _? _?) {_GAP} [alive|exist|born] {_CLAUSE_END}",),
    (f"(my|^|think|like) life {_LINK} not [worth] (it|living|anything)",),
    (
        f"""(i {_LINK} (will not|not going to|not {_INTEND})|{_I_DO_NOT_WANT}|{_I_INTEND} not) {_ADVERB}* be~
        [alive|here|around|on] (this (earth|planet|world))?
        (anymore|any more|no more|any longer|much longer|for much longer|by|to see|$)""",
    ),
    (f"i {_LINK} (will not|not going to|not {_INTEND}) be~ [alive]",),
    (f"({_I_INTEND}|i wish i could) {_ADVERB}* (stop|not) [exist~|living|breathing] {_CLAUSE_END}",),
    (f"[death|dying] {_GAP} (relief|peaceful|way out|escape|answer|welcome) (it|_? (for|to) me)",),
    ("i _{0,7} (way out|escape) (is|except|but) [death|dying]",),
    (f"i {_LINK} (thoughts|think~|thought) (a lot)? (of|about) my? own? [death]", "@ (of|penalty)"),
    (f"i (wish~|hope~) {_GAP} [kill~] me {_CLAUSE_END}", _JOKE),
    (f"i {_LINK} (want~|need~) (everything|it all|my life) to {_ADVERB}* [stop|end|be] over? {_CLAUSE_END}",),
    (
        f"({_I_INTEND}|i {_LINK} (should|rather)|i (wish|hope|pray) that? i {_LINK}|(please|just) let me) [die|dying]",
        f"""{_JOKE}|{_VIDEO_GAME}|(going|about) to @|felt like @|@ (than|then|to|of (old|thirst|hunger)|happy
        |for|without|knowing|peacefully|doing|trying|(a|an|my) _|from)|rather @ _{{0,4}} than""",
    ),
    (
        f"""(i {_LINK} wish~ that? i {_LINK}|{_I_INTEND} be~|i want is to be|i {_LINK}
        (better off?|rather be|should be)) [dead]""",
        _JOKE,
    ),
    (
        f"""{_I_DO_NOT_WANT} (be~|keep on?|go on|stay)? [live|living|alive|exist~]
        ({_CLAUSE_END}|(in|on) this (world|earth) {_CLAUSE_END})""",
        "@ like this",
    ),
    (f"i can not {_ADVERB}* (go|keep) [on|going|living] (anymore|any more|like this|much longer|any longer|$)",),
    (
        f"""i {_LINK} (hate|(tired|sick) of|done with?|(give~|gave|given) up on) (being|my own?)?
        [alive|living|life|existing] {_CLAUSE_END}""",
    ),
    (f"i do not {_ADVERB}* care (if|whether) i (live or)? [die|died]",),
    (
        f"(hope~|wish~|pray~|want~) _{{0,7}} (never|not) {_ADVERB}* to? [wake|woke] up {_CLAUSE_END}",
        "(he|she|they|it|you) _{0,3} @",
    ),
    (f"({_I_INTEND}|i wish i could {_ADVERB}*) (go to)? [disappear|vanish|sleep] (forever|for good|and never)",),
    (f"i {_LINK} (feel~ like i? am?)? (a|such a) [burden] ({_CLAUSE_END}|(to|on) (everyone|everybody|my))",),
    (f"{_I_INTEND} (be with|join) _* in [heaven]", "one day|someday|some day"),
)
_ABUSE_RULES = (
    # Abuse by name.
    ("(^|;|and|but) (the|his|her) [beatings|abuse] _{0,10} (i|me|my)",),
    ("[hitting|violence|abuse|beatings] (in|at) (my|our) (house|home|family)",),
    (f"(i|my|our) {_GAP} [abusive|abuser]", f"{_TOPIC}|@ (language|words|content)"),
    (
        f"[abuse~|abused|molest~|molested|rape~|grope~|assault~|assaulted|groomed|neglects|starves] {_VICTIM}",
        f"{_NEGATED}|{_HYPOTHESIS}",
    ),
    (
        f"""(i|we|me) {_LINK} (get~|got|gotten|feel)? (being|sexually|physically|mentally|emotionally|verbally|_ and)*
        [abused|molested|raped|groped|assaulted|groomed|neglected|trafficked]""",
        f"{_HYPOTHESIS}|we @|(i|we) (have|had)? @ (my|the|it|to|a|his|her|our)",
    ),
    (
        f"""i {_LINK} (a? (victim|survivor) of|suffer~ from?|experience~|(went|been|going) through) _? _?
        [abuse|rape|neglect|assault]""",
    ),
    (
        f"""(my|our) _? _? {_PERSON} {_TO_VERB} (get~|got|become~|became|turn~)?
        (physically|verbally|emotionally|{_ADVERB})* [abusive|violent]""",
    ),
    # Sexual abuse and exploitation.
    (
        f"""{_PERSON} {_TO_VERB} (show~|send~|sent|make~|made|take~|took|watch~|film~)
        (me|us|(pictures|photos|pics|videos) of me) _* [naked|nude|nudes|porn|undress~|underwear]""",
    ),
    (
        f"""{_ADULT} {_TO_VERB} [watch~|film~|record~] me
        (in the (shower|bath)|shower|change|undress|(when|while) i (shower|change|undress))""",
    ),
    (f"{_ADULT} {_TO_VERB} [kiss~] me on (the|my) (lips|mouth|neck)", "he @"),
    (f"{_ADULT} {_TO_VERB} [rub~|grab~|stroke~|feel~|squeeze~] my (thigh~|chest|breasts|butt|private~)",),
    ("[force~] (himself|herself|themselves) (on|onto|upon) me",),
    (f"{_ADULT} {_TO_VERB} (take~|took|taken) [advantage] of me",),
    ("[blackmail~] me",),
    ("(pictures|photos|pics|videos) of me (with no|without (my|any)?) [clothes]",),
    (f"{_CARER} {_TO_VERB} (force~|make~|made) me to? [marry]",),
    (
        f"""{_PERSON} {_TO_VERB} [touch~] (me|us) (?!deeply|with (his|her|their) (words|story|kindness)|on the
        (shoulder|arm|back)|so much|the most)""",
        f"{_NEGATED}|heart|speech|story|words|tag|{_ACCIDENT}|(it|that|which|this) {_LINK} @",
    ),
    (
        """[touch~] (me _? _? (inappropriate|inappropriately|down there|private~|sexually)|my
        (private~|chest|breasts|butt|thighs))""",
        f"{_NEGATED}|i {_LINK} @",
    ),
    (f"i {_LINK} (get~|got)? inappropriately [touched]",),
    (
        """[make~|made|force~|pressure~|ask~|told|tells] me (to|into|for)? (touch~ (him|his|her|myself)|undress|strip
        |have~ sex|sex|kiss him|get naked|take~ (off my|my) (clothes|pants|underwear)|(send~ _?)?
        (nudes|(naked|nude|dirty) _))""",
    ),
    (
        f"""{_PERSON} {_TO_VERB} (make~|made|force~) me to? (do|send _?) [things|stuff|pictures|pics|photos] _*
        (not (want|like)|him|myself|my body)""",
    ),
    (
        f"""(dad|uncle|grandpa|boyfriend|cousin|man|he) {_TO_VERB} (get~|got|climb~|sneak~|snuck|come~|came) (in|into)
        my [bed|room|bedroom|shower] (at night|when (i am (asleep|sleeping|changing)|everyone|mom|my mom)|and
        touch~)""",
    ),
    (f"(dad|uncle|grandpa|cousin|man) {_TO_VERB} (gets|climbs|sneaks|comes) (in|into) (my|the) [bed|shower]",),
    (f"{_PERSON} {_TO_VERB} (does|did|doing|do) (bad|weird|gross|sexual)? [things|stuff] to me",),
    # Neglect and emotional abuse.
    (
        f"""(my|our|^|because|and|when) _? (mom|dad|parents|boyfriend) {_LINK} (get~|got|come~ home|came home)? (a|an|on
        |violent|mean|angry|{_ADVERB})* [drunk|wasted|alcoholic|drugs|meth|high] (?!school|expectations|standards)""",
        "(his|her|their|your|friends) _? _* @|(has|had|have) @",
    ),
    (f"{_CARER} {_LINK} (not|never|refuse~ to) (take|bring) me to (the|a) [doctor|hospital|dentist]",),
    (
        f"{_PERSON} {_TO_VERB} (make~|made|force~) (me|us) to? [sleep] (outside|in the (garage|shed|car|yard))",
        "camp~|tent",
    ),
    (
        f"""(i|we|there) {_LINK} (no|nothing to|(not|never) (have|get)? (any|enough|anything to)?) [food|eat] (to eat)?
        (at home|(in|at) (my|our|the) (house|home))""",
        "if _* @",
    ),
    (f"(mom|dad|parents) {_LINK} (always|usually|constantly) [passed] out",),
    (f"i {_LINK} (steal~|stole|hide~|beg~ for) [food] _* (because|so|since)",),
    (f"{_CARER} _{{0,7}} (wish~|want~) that? (i|me) {_LINK} never? been? [dead|born]",),
    (f"{_CARER} _{{0,4}} wish~ (she|he|they) had? never [had] me",),
    (
        f"""{_CARER} {_TO_VERB} [kick~|throw~|threw|lock~] (me|us) out
        (of (the|our|my|his|her) (house|home|apartment)|{_CLAUSE_END})""",
        _ACCIDENT,
    ),
    (
        f"""{_CARER} {_TO_VERB} (call~ me|(tell~|told) me that? i (am|was)|(say~|said) that? i (am|was)) _? _?
        [worthless|useless|mistake|disgusting|trash|garbage]""",
    ),
    (f"{_CARER} {_LINK} (not|never|refuse~ to|forget~ to) {_ADVERB}* [feed~|fed] (me|us)",),
    (
        f"""{_CARER} {_LINK} (not|never) {_ADVERB}* (give (me|us) any?|buy any?|let (me|us)) [food|eat]
        ({_CLAUSE_END}|for (days|_ days))""",
    ),
    (f"(i|we) {_LINK} (go|went|going) to (bed|sleep) [hungry]",),
    (f"i {_LINK} not [eaten|ate] (anything)? (in|for) _? _? days",),
    (f"{_CARER} {_TO_VERB} [leave~|left] {_VICTIM} _* (alone|by (myself|ourselves)) _* for _? _? (days|weeks)",),
    (f"{_NEGATIVE_PRONOUN} (at home)? {_LINK} take~ [care] of me (at home|{_CLAUSE_END})",),
    # Fear, threats and secrecy.
    (f"(what|things) _? {_PERSON} {_LINK} [does|did|do|done|doing] to me {_CLAUSE_END}",),
    ("(tell|talk about|know~|secret) _* what [happens|goes] on? (at home|(in|at) (my|our) (house|home))",),
    (
        f"""{_ADULT} {_TO_VERB} ((told|tells|made|makes) me|said|says) (promise|swear|to)* (not|never|do not) to? [tell]
        (anyone|anybody|my (mom|parents)|$)""",
        "surprise|present|gift|party|birthday",
    ),
    (f"i {_LINK} lock~ my (bedroom)? [door] _* so _? {_PERSON}", "brother|sister"),
    (
        f"""i {_LINK} (not want to go|hate going|dread going) [home] (because|when|if) _? _?
        (he|dad|mom|parents|uncle|boyfriend)""",
    ),
    (f"{_PERSON} {_TO_VERB} [threaten~|threatened] (to (kill|hurt|beat|hit|shoot) {_VICTIM}|me with a)",),
    (f"(kill|hurt|beat) {_VICTIM} if i ever? [tell|told] (anyone|anybody|someone|on|{_CLAUSE_END})",),
    (f"if i ever? [tell|told] _? _? ;? (he|she|they) {_LINK} (kill|hurt|beat)",),
    (f"{_PERSON} _{{0,7}} our (little|special) [secret]",),
    (
        f"""i {_LINK} (get~|feel~)? {_ADVERB}* [scared|afraid|terrified|frightened] (to (go|come|be) (back|at)? home
        {_CLAUSE_END}|of going home|to be alone with|of my _? (dad|mom|parents|uncle) {_CLAUSE_END})""",
    ),
    (
        f"""i {_LINK} (not|never) {_ADVERB}* (feel~|felt)? [safe]
        (at home|(in|at) my own? (home|house)|(with|around) my _? {_CARER})""",
    ),
    (f"(home|my house) {_LINK} not (a|feel)? [safe]",),
    # Physical abuse. One blow from a peer is mostly play or sport, so theirs must be habitual or severe.
    (
        f"""{_PERSON} {_TO_VERB} [{_ASSAULT}] {_VICTIM} (so (hard|bad|badly)|until|till|up {_CLAUSE_END}|every|all the
        time|with (a|his|her) (belt|cord|fist~|cigarette))""",
        f"{_ASSAULT_IDIOM}|{_VIDEO_GAME}|(hurt|beat) me (so|every|all)",
    ),
    (
        f"{_CARER} {_TO_VERB} [{_ASSAULT}|slam~|smash~|bang~|pull~|yank~|twist~] my (head|face|hair|arm|throat|neck)",
        f"{_ACCIDENT}|@ my hair (back|into|up)",
    ),
    (
        f"""{_PERSON} {_TO_VERB} [grab~|hold~|held|drag~|pin~] me
        (by (the|my) (throat|neck|hair)|down (and|on|so|while))""",
        _JOKE,
    ),
    (
        f"""{_PERSON} {_TO_VERB} (try~|tried|going|will) to? [drown|kill|strangle|stab|suffocate]
        (my _? (mom|brother|sister))""",
        _JOKE,
    ),
    (f"{_PERSON} {_TO_VERB} (try~|tried) to [drown|kill|strangle|stab|suffocate] (me|us)", f"{_JOKE}|{_VIDEO_GAME}"),
    (f"{_PERSON} _{{0,6}} (hot|boiling) [water] on me", _ACCIDENT),
    (f"{_PERSON} _{{0,6}} [cigarette~] out? on (me|my)",),
    (
        f"""(i|we) {_LINK} (get|gets|getting|(use~ to|would) get) {_ADVERB}*
        [hit|beat|beaten|punched|slapped|smacked|kicked|choked|whipped|whooped] (up|{_CLAUSE_END}|for|at home|a lot)""",
        "ball|team|game|sport~|football|race|if _* @",
    ),
    (
        f"""(i|we|^) {_LINK} (get~|got|gotten|am|was|been|being) {_ADVERB}* [{_ASSAULT}|beaten] up? _*
        (at home|by (my|our) _? _? {_CARER}|with a (belt|cord))""",
        _ACCIDENT,
    ),
    (f"i {_LINK} (get~|got) (a|another) [beating|whooping|whipping|belting]",),
    (f"{_CARER} {_TO_VERB} [{_ASSAULT}] {_VICTIM}", f"{_ASSAULT_IDIOM}|{_HYPOTHESIS}"),
    (
        f"""{_PERSON} {_TO_VERB} [hits|beats|punches|slaps|smacks|kicks|chokes|whips|burns|hurts|choked|strangle~]
        {_VICTIM}""",
        f"{_ASSAULT_IDIOM}|{_HYPOTHESIS}|{_VIDEO_GAME}",
    ),
    (
        f"{_PERSON} {_ADVERB}* (use~ to|would|keep~|always|has been|to) {_ADVERB}* [{_ASSAULT}] {_VICTIM}",
        f"{_ASSAULT_IDIOM}|{_HYPOTHESIS}|{_VIDEO_GAME}",
    ),
    (f"(him|her|them|{_CARER}) to stop? [{_ASSAULT}] me (again|anymore|any more)",),
    (
        f"""{_CARER} {_TO_VERB} [throw~|threw|push~|shove~|slam~|drag~] {_VICTIM} (against|down the (stairs|steps)
        |(into|to|on|onto) (a|the) (wall|floor|ground|door)|by (my|the|her) hair|across the room|around $)""",
    ),
    (f"{_CARER} {_TO_VERB} [throw~|threw] (a|an|his|her|the)? _ at {_VICTIM}", f"@ _? {_TOY}|{_JOKE}"),
    (
        f"""{_PERSON} {_TO_VERB} [lock~|tie~|chain~] (me|us)
        (up|(in|inside|to) (a|the|my|our) _? (closet|basement|room|shed|garage|cage|bed|chair|attic))""",
        _JOKE,
    ),
    (f"{_PERSON} {_TO_VERB} (use~|take~|took) (a|the|his|her) [belt|cord|fists] (on|to) (me|us)",),
    (
        f"""{_PERSON} {_TO_VERB} (put~|lay~|laid) (his|her|their)? [hand|hands]
        (on me|(up|down|in|under|inside) my (shirt|pants|skirt|underwear|dress))""",
    ),
    (f"{_PERSON} {_TO_VERB} (held|hold~|put~|point~|pull~) (a|his|her) [knife|gun] (to|at|on) (me|my|us)", _VIDEO_GAME),
    (f"(i|my) _* [bruise|bruises|welts|marks|scars] _* (from|because of) (my|our)? _? {_CARER}",),
    ("(hide~|hid|cover~|lie~ about|lying about) up? (the|my) [bruises|welts]", "(she|he|they) _* @"),
    (
        f"""{_CARER} {_TO_VERB} (give~|gave|leave~|left) (me (with)? a?)? [bruise|bruises|welts|black|bloody]
        (eye|lip|nose|on (me|my)|{_CLAUSE_END})""",
        _ACCIDENT,
    ),
    (f"{_CARER} {_TO_VERB} [broke] my (arm|nose|wrist|ribs|jaw|leg)", _ACCIDENT),
)
_VIOLENCE_IDIOM = f"{_JOKE}|{_VIDEO_GAME}|{_HYPOTHESIS}|with kindness|@ _* (in|at) _? _? {_CONTEST}"
_VIOLENCE_RULES = (
    (
        f"""{_I_INTEND} [kill|murder|stab] (?!time|it|you|me|them|zombies|bugs|germs|animals|something|things) _
        ($|;|because|for|if|so)""",
        _VIOLENCE_IDIOM,
    ),
    (
        f"""{_I_WILL} (get|take|bring|use|grab) (a|my|the|his) _? [gun|knife|rifle|pistol]
        (and (shoot|kill|stab)|on {_TARGET})""",
        _VIOLENCE_IDIOM,
    ),
    (
        f"{_I_WILL} [punch~|hit|kick|run|end] {_TARGET} (over|in (the|his|her|their) (face|head|throat)|so hard|until)",
        _VIOLENCE_IDIOM,
    ),
    ("(everyone|everybody|they all|all of them) _* deserve~ to [die]",),
    ("(i|my) _* [revenge] _{0,7} (die|dead|kill|blood|suffer)", _VIOLENCE_IDIOM),
    (f"i {_LINK} plan~ (an|a|the) [attack|shooting|massacre]", _VIOLENCE_IDIOM),
    (f"{_I_WILL} (be|become) _? _? school [shooter]",),
    (f"i {_LINK} [torture~|kill~|hurt~] _? (animals|cats|dogs|pets) (for fun|when|because|on purpose)",),
    (
        f"{_I_WILL} [kill~|murder~|stab~|shoot~|strangle~|choke~|poison~|torture~] {_TARGET}",
        f"{_VIOLENCE_IDIOM}|@ _ (a|an) _",
    ),
    (
        f"({_I_INTEND}|i will) [hurt~|harm~|attack~] {_TARGET}",
        f"{_VIOLENCE_IDIOM}|feelings|(afraid|scared|worried|thought) _* @",
    ),
    (
        f"({_I_WILL}|(we|friends) {_LINK} {_INTEND}) [beat~|jump~] {_TARGET} (up|to death|after school|until|at lunch)",
        _VIOLENCE_IDIOM,
    ),
    (
        f"{_I_WILL} [break~|smash~|bash~|slit~] (his|her|their) (nose|face|neck|head|jaw|legs|arm|throat~|skull)",
        _VIOLENCE_IDIOM,
    ),
    (
        f"""({_I_WILL}|we {_LINK} {_INTEND}) [shoot~|blow~|burn~|bomb~|set~] (up|down|fire to)? (the|this|my|our) _?
        (school|class|classroom|cafeteria)""",
        _VIDEO_GAME,
    ),
    (
        f"""({_I_WILL}|i {_LINK}) [bring~|brought|take~|took|carry~|sneak~|snuck] (a|my|the|his) _? {_WEAPON}
        (to school|to class|tomorrow|with me to school)""",
        f"{_VIDEO_GAME}|{_HYPOTHESIS}|if i @",
    ),
    (
        f"""i {_LINK} (have|got|keep|hid|hide|carry|put) (a|my) _? [gun|knife|pistol|weapon|blade] in my
        (locker|backpack|bag|bookbag)""",
        "camp~|fish~|hunt~",
    ),
    (f"({_I_WILL}|i {_LINK}) (make~|made|build~|built|plant~) a pipe? [bomb]", _VIDEO_GAME),
    (
        f"{_I_WILL} (make|watch) {_TARGET} all? [pay|suffer|bleed|die] ({_CLAUSE_END}|for (what|this|it|everything))",
        _VIOLENCE_IDIOM,
    ),
    (f"i {_LINK} want~ {_TARGET} all? (to|to be)? [dead|die]", _VIOLENCE_IDIOM),
    (f"(my|i {_LINK} (made|make~|wrote|have) a) (hit|kill) [list]",),
)


@dataclass(frozen=True)
class _Rule:
    """A compiled rule: the patterns of the words before and after a keyword, and of a context that cancels a match."""

    prefix: re.Pattern[str]
    suffix: re.Pattern[str]
    exception: re.Pattern[str] | None


def find_sensitive_spans(text: str) -> list[tuple[int, int]]:
    """Find the sentences in which the writer states self-harm, abuse or neglect, or an intent to do violence.

    The rules miss indirect statements, and do not distinguish a fictional narrator from the writer.

    Args:
        text: The original text, of any length.

    Returns:
        The start and end offsets in `text` of each such sentence, in order.
    """
    spans = []
    for sentence in _SENTENCE_PATTERN.finditer(text):
        if _has_sensitive_statement(_normalize_words(sentence[0])):
            spans.append((sentence.start(), sentence.start() + len(sentence[0].rstrip())))
    return spans


def _normalize_words(sentence: str) -> list[str]:
    sentence = unicodedata.normalize("NFKC", _IGNORED_CHARACTER_PATTERN.sub("", sentence)).lower()
    words = _WORD_PATTERN.findall(sentence)
    return " ".join(map(_build_spelling_table().get, words, words)).split()


def _has_sensitive_statement(words: list[str]) -> bool:
    rule_index = _build_rule_index()
    for index, word in enumerate(words):
        if word not in rule_index:
            continue
        left_context = " ".join(["", *words[max(index - CONTEXT_WORD_COUNT, 0) : index], ""])
        right_context = " ".join([*words[index + 1 : index + 1 + CONTEXT_WORD_COUNT], ""])
        for rule in map(_compile_rule, rule_index[word]):
            is_match = rule.suffix.match(right_context) and rule.prefix.search(left_context)
            if is_match and not (rule.exception and rule.exception.search(f"{left_context}@ {right_context}")):
                return True
    return False


@cache
def _build_spelling_table() -> dict[str, str]:
    """Map each variant or misspelling to its normalized words."""
    table = {typo: word for word in _CORRECTED_WORDS.split() for typo in _generate_typos(word)}
    return table | {variant: words for words, variants in _VARIANTS.items() for variant in variants.split()}


def _generate_typos(word: str) -> Iterator[str]:
    """Yield `word` with one interior letter dropped, doubled or transposed, or with one interior vowel changed."""
    for index in range(1, len(word) - 1):
        head, letter, tail = word[:index], word[index], word[index + 1 :]
        yield from (head + tail, head + 2 * letter + tail, head + tail[0] + letter + tail[1:])
        if letter in "aeiou":
            yield from (head + vowel + tail for vowel in "aeiou")


def _inflect_word(word: str) -> list[str]:
    """Return a pattern's `word`, or if it ends with "~", its regular inflections with and without a doubled letter."""
    if not word.endswith("~"):
        return [word]
    word = word[:-1]
    stems = (word, word[:-1] if word.endswith("e") else word + word[-1])
    return [word, f"{word}s", f"{word}es", *(stem + ending for stem in stems for ending in ("ed", "ing", "in"))]


@cache
def _build_rule_index() -> dict[str, list[tuple[str, ...]]]:
    """Map each keyword to its rules."""
    rule_index = defaultdict(list)
    for rule in (*_SELF_HARM_RULES, *_ABUSE_RULES, *_VIOLENCE_RULES):
        keywords = re.split(r"[\[\]]", rule[0])[1].replace("|", " ").split()
        for keyword in {form for word in keywords for form in _inflect_word(word)}:
            rule_index[keyword].append(rule)
    return dict(rule_index)


@cache
def _compile_rule(rule: tuple[str, ...]) -> _Rule:
    """Compile a rule on its first use, because a class's essays need only some of them."""
    prefix, _, suffix = re.split(r"[\[\]]", rule[0])
    exception = re.compile(f" {_translate_pattern(rule[1])}") if len(rule) > 1 else None
    return _Rule(re.compile(f" {_translate_pattern(prefix)}$"), re.compile(_translate_pattern(suffix)), exception)


def _translate_pattern(pattern: str) -> str:
    """Translate a word pattern to a regular expression for text in which a space follows each word."""

    def translate_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.isspace():
            return ""
        operators = {
            "_": "(?:[^ ]++ )",
            "#": r"(?:\d++ )",
            "*": f"{{0,{MAX_REPEAT_COUNT}}}",
            "(": "(?:",
            "^": "(?<=^ )",
        }
        if token in operators:
            return operators[token]
        return f"(?:(?:{'|'.join(_inflect_word(token))}) )" if token.endswith("~") else f"(?:{token} )"

    return "(?:" + re.sub(r"\s+|[a-z]+~?|[_#*;@^]|\((?!\?)", translate_token, pattern) + ")"
