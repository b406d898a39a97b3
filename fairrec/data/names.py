"""What people call their columns. Each role has tiers of names, from the surest to the least."""

import re
from collections.abc import Iterable
from functools import lru_cache

_USER = (
    "user|customer|cust|reviewer|visitor|member|client|account|person|profile|student|learner"
    "|listener|reader|viewer|buyer|shopper|player|subscriber|rater|consumer|steam"
)
_ITEM = (
    "item|movie|film|product|prod|book|place|business|restaurant|anime|song|track|game|app|article"
    "|video|recipe|joke|course|job|news|content|listing|venue|poi|hotel|beer|show|post|title"
)
_ID = "(id|ids|idx|index|key|no|nr|number|code|uuid|hash|sha1?)"

COUNTS = (
    "weight|(play|listen|click|view|visit|purchase|watch|event|interaction)(s|counts?)|counts?|cnt"
    "|hours(played)?|minutes|playtime(forever)?|watchtime|quantity|qty|frequency|freq|confidence"
)
"""Rating columns that count behaviour, and so are implicit feedback."""

TRAITS = (
    "age|gender|sex|.*year|country|region|city|zip(code)?|occupation|income|price|language"
    "|genres?|category|categories|tags?|group|type|married"
)
"""Columns that describe a user or an item, and so are never the rating."""

OF_USERS = f"({_USER}).*|age.*|gender|sex|device.*|platform|os|browser|locale|segment"
"""Columns of a log that describe who was asking, and not what was shown."""

PERSONAL = "(.*id|.*url|zip(code)?|postcode|fax|phone|email|address|(.*name|.*title))"
"""Columns that single out a user or an item, and so make no groups."""

SYSTEMS = (
    "(rec(ommender)?|ab|test|experiment)?(system|model|algo(rithm)?|recommender|method|policy|ranker"
    "|strategy|variant|arm|bucket|treatment|experiment|version|run)(name|id|tag|version)?|abgroup"
)
PROPENSITIES = ".*propensity.*"
"""In a log, the chance with which the system showed the item."""
REQUESTS = "(request|req|session|impression|slate|list|query|page(view)?|visit)(id|no|key|uuid)?"
TIMES = ".*time(stamp)?|ts|dt|date|day|week|month|(created|served|shown|generated|updated)(at|on)"
LIST_KEYS = f"{SYSTEMS}|{REQUESTS}|{TIMES}|fold|partition"
"""Columns that tell one user's lists apart."""

ITEMS = f"(rec(ommend(ed|ation))?|pred(icted|iction)?)?({_ITEM}|asin|sku|artist|doc)?{_ID}?"
RANKS = "(rank|top|pos(ition)?|slot|k|r)"
LISTS = (
    f"(rec(ommended)?|predicted|ranked|top[kn\\d]*)?({_ITEM}|asin|sku|artist|doc)(s|ids|list)"
    "|recs|recommend(ed|ations)|predictions?|(rec|top)?list|ranking|slate|top([kn]|\\d+)"
)
"""Columns that hold several items in a cell."""

TIERS = {
    "user": [
        f"user{_ID}|uid|iduser",
        "users?",
        f"({_USER}){_ID}|id({_USER})",
        f"({_USER})(name)?",
        f"session{_ID}?|qid|queryid",
    ],
    "item": [
        f"item{_ID}|iid|iditem",
        "item",
        f"({_ITEM}){_ID}|id({_ITEM})|asin|isbn(10|13)?|sku|stockcode",
        f"parentasin|(artist|album){_ID}",
        f"(?!title$)({_ITEM})|recommend(ation|ed)(item{_ID}?|{_ID})?",
        f"({_ITEM})(name|title)|title",
        "(artist|album)(name)?|doc(no|id)|corpusid",
    ],
    "rating": [
        "ratings?",
        f"({_ITEM}|user|star|review|overall|my)(rating|score)|ratingvalue|stars?|overall|rate",
        "score|grade|vote|thumbs?(up)?|liked?|label|relevan(t|ce)|feedback|preference"
        "|(is)?recommended|votedup",
        COUNTS,
        "(is)?click(ed)?|(event)?value",
    ],
    "time": [
        "timestamp|unix.*time.*|ts|epoch",
        "(date)?time|date|(rated|created|reviewed)(at|on)"
        "|(event|rating|review|order|invoice|purchase|watch)(time|date|timestamp)",
        "timestamp.+|updatedat",
    ],
    "log time": [
        "(served|shown|logged|generated|requested|displayed|recommended|sent)(at|on|time)?"
        "|(request|impression|event|log|server|client)(ts|time|timestamp|date|datetime)"
        "|(time|ts|epoch)(ms|s|utc|millis|seconds)|day|dt",
    ],
    "rank": ["rank", "ranking|position|pos|(item|rec|list)(rank|position)|slot|order|k"],
    "score": [
        "scores?",
        "pred(iction|icted)?(rating|score)?|est(imate)?|prob(ability|a)?|logit|yhat|ypred|.+score",
        "rating|relevance|similarity|confidence|weight|value",
    ],
    "request": [
        f"(request|req){_ID}?",
        "(slate|list|rec(ommendation)?|response|serve|pageview|search|query)(id|key|uuid)|slate",
        "impression(id|key|uuid)",
    ],
    "click": ["(is|was|has)?click(ed)?", "clicks|click(flag|label|count|edat)|(item|user)clicked"],
    "title": [f"({_ITEM})?title", f"({_ITEM}|artist)?name"],
}


@lru_cache(4096)
def plain(name: str) -> str:
    """`User-ID`, `user_id` and `userId` are all `userid`, as is a second column of that name."""
    return re.sub(r" \(column \d+\)|[\W_]", "", name.casefold())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def named(role: str, names: list[str]) -> list[str]:
    """The names in the best tier that has any; failing that, such fields of nested records."""
    found = next(filter(None, (matching(tier, names) for tier in TIERS[role])), [])
    fields = [leaf(name) for name in names]
    if found or fields == names:
        return found
    return [name for name in names if leaf(name) in named(role, fields)]


def leaf(name: str) -> str:
    """The field of `recommendations.movieId`."""
    return name.rpartition(".")[2]


def known(names: Iterable[str]) -> list[str]:
    """The names that a header would be expected to hold."""
    tiers = [tier for role in TIERS.values() for tier in role]
    return matching("|".join([*tiers, TRAITS, LISTS, "id"]), names)


def find(wanted: str, names: Iterable[str]) -> str | None:
    """The name that is meant: an exact match, or else the only one that differs in style."""
    names = list(names)
    alike = [name for name in names if plain(name) == plain(wanted)]
    return wanted if wanted in names else alike[0] if len(alike) == 1 else None
