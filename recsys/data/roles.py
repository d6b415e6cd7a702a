"""The kinds of table that can be read: each is a list of roles, with their usual names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

_USERS = "user|customer|client|member|account|visitor|reviewer|buyer|person|profile"
_ITEMS = "item|movie|product|film|book|article|song|track|game|show|video|content|anime"
_ITEM_ID = f"({_ITEMS})s?(id|uuid)|id({_ITEMS})|iid"
ITEM_CODE = f"({_ITEMS})(key|code|no|number)|sku|asin|isbn"
_OTHER_CODE = ".+(sku|asin|isbn)|isbn1[03]|stockcode"
# Such as "artist id", in one of the first columns. The ids of rows and their circumstances are not.
_OTHER_ID = (
    f"(?!.*({_USERS}|order|invoice|transaction|session|visit|cart|basket|line|row|record|event"
    "|review|rating|store|shop|channel|category|brand|parent|type|status|device|campaign"
    "|anonymous|cookie)).+ id"
)
_OTHER_TIMES = "birth|release|publi|sign|join|regist|ship|deliver|expir|cancel|delet|refund|return"

DATE = (
    r"\d{1,4}([-/.])\w{1,9}\1\d{2,4}(\b|T).*"
    r"|(\w{3},? )?(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? .*\d{4}.*"
)
DIGIT_TIME = r"([12]\d|[3-9])\d{8}(\d{3}){0,3}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"


@dataclass(frozen=True)
class Role:
    name: str
    setting: str
    spellings: tuple[str, ...]
    """Patterns for a column's name, the most telling first. Two matches of one are ambiguous."""
    required: bool = False
    looks: str | None = None
    """A pattern for its values, which finds a column that has no usual name."""
    unlike: str | None = None
    """A pattern for the names of other columns with such values."""
    placed: bool = True
    """Whether, in a file without a header, it takes the next column whatever that holds."""
    minor: bool = False
    """Whether the first of two equally good columns will do."""


Roles = Sequence[Role]

USER = Role(
    "user_id",
    "user_column",
    (
        f"({_USERS})s?(id|uuid)|id({_USERS})|uid",
        f"({_USERS})s?(key|code|no|number)?",
        f"({_USERS})(name|email)|email",
    ),
    required=True,
)
ITEM = Role(
    "item_id",
    "item_column",
    (
        *(_ITEM_ID, ITEM_CODE, f"({_ITEMS})s?", f"({_ITEMS})(name|title)|title"),
        *(_OTHER_CODE, _OTHER_ID),
    ),
    required=True,
)
RATING = Role(
    "rating",
    "rating_column",
    (
        "ratings?",
        f"({_USERS}|my|your|review|star)?(ratings?|stars?|score)(value)?",
        "overall",
        "grade|vote|rate|(is)?liked?|thumbs?(up)?|label|feedback|preference",
        r"(?!av|mean|num(?!stars)|total|.*(fraud|risk|credit|spam|loyalty|confidence))"
        r".*(rating|stars|score)(outof)?\d*",
    ),
    looks="(dis)?liked?|up|down|👍|👎",
    unlike=".*(title|name).*",
)
TIME = Role(
    "rated_at",
    "time_column",
    (
        "rated(at|on)|(date|time)rated|(rating|review)(date|timestamp)",
        "unix(review)?time",
        "(rating|review)time",
        "timestamp",
        "datetime",
        "created(at|on)?",
        "date",
        "(event|order|purchase)date",
        "time|ts|when",
        "(updated|modified)(at|on)?",
        f"(?!.*({_OTHER_TIMES}|up|candi|vali))"
        "(.*(timestamp|date|edat)|(event|order|purchase)time)(utc|ms)?",
    ),
    looks=f"{DATE}|{DIGIT_TIME}",
    unlike=rf".*({_OTHER_TIMES}|\b(id|no|number|code|key|isbn|ean|upc|phone|version)\b).*",
)
CLOCK = Role(
    "clock",
    "clock_column",
    ("time(ofday)?|clock", "(rating|review|event|order|purchase)time"),
    looks=r"\d\d?:\d\d.*",
    unlike="(?!column).*",
    placed=False,
)
RATINGS: Roles = (USER, ITEM, RATING, TIME, CLOCK)

_LINE = "(line|lineitem|orderline|orderitem|row|item|product)"
_ORDER = "(order|invoice|transaction|basket|receipt)"
_IDS = ("id|uuid", "no|num|number|key|code|ref|reference", "")
KIND = Role(
    "kind",
    "kind_column",
    ("(event)?kind", "(event|action|behaviou?r|interaction|activity)(type|name)",
     "event|action|behaviou?r|interaction|activity|verb"),
    looks=r"[a-z_ -]{0,16}(view|click|cart|purchas|buy|order|like|return|refund|play|watch|sale"
    r"|pv|fav)[a-z_ -]{0,16}",
    unlike=r"(?!column|(.* )?type$).*",
    placed=False,
)  # fmt: skip
SESSION = Role(
    "session_id",
    "session_column",
    (
        *(f"{name}({id})" for name in ("(user)?(session|visit)", _ORDER) for id in _IDS),
        "(cart|checkout|anonymous|cookie|userpseudo)id",
    ),
    looks=r"#[\w-]+",
    unlike="(?!name$).*",
    placed=False,
)
EVENTS: Roles = (
    replace(
        USER,
        spellings=(*USER.spellings, "(shopper|household|subscriber|listener|viewer)(id|key)?"),
        required=False,  # Guests have none.
    ),
    ITEM,
    KIND,
    replace(
        TIME,
        spellings=(
            "(happened|occurred|ordered|placed|purchased|viewed)(at|on)",
            "event(timestamp|datetime)",
            *TIME.spellings[3:-2],
            *reversed(TIME.spellings[-2:]),
        ),
        placed=False,
    ),
    CLOCK,
    SESSION,
    Role("quantity", "quantity_column", (f"{_LINE}?(quantity|qty|units)(ordered|purchased|sold)?",),
         placed=False),
    Role("value", "value_column",
         (f"{_LINE}(total|subtotal|revenue|amount)|revenue|sales(value|amount)?", "(event)?value"),
         placed=False),
    Role("price", "price_column", ("unitprice|priceeach", f"({_LINE}|sale)?price"),
         placed=False),
    Role("status", "status_column", (f"{_LINE}status", f"{_ORDER}?status", f"{_ORDER}state"),
         looks="paid|complete|completed|shipped|delivered|cancell?ed|refunded|returned|failed|cart",
         unlike="(?!column|state$).*", placed=False),
    Role("payment", "payment_column", ("(financial|payment)(status|state)",), placed=False),
    Role("cancelled", "cancelled_column", ("(is)?cancell?ed(at|on)?",), placed=False),
    Role("refunded", "refunded_column", ("(is)?refunded(at|on)?", "(is)?returned(at|on)?"),
         placed=False),
)  # fmt: skip

CATALOGUE_ID = Role(
    "item_id",
    "catalogue_id_column",
    (_ITEM_ID, "id|uuid", ITEM_CODE, f"({_ITEMS})s?", _OTHER_CODE, _OTHER_ID),
    required=True,
)
TITLE = Role(
    "title", "title_column", (f"({_ITEMS}|primary)?title", f"({_ITEMS})?name", f"({_ITEMS})s?")
)
YEAR = Role(
    "year",
    "year_column",
    (f"({_ITEMS}|release|start|publication)?year(of.*)?", "released?(date|at|on)?"),
    looks=r"(18|19|20)\d\d",
    unlike="(?!column).*",
    placed=False,
)
CATEGORIES = Role(
    "categories",
    "categories_column",
    ("genres?", f"({_ITEMS})?(category|categories|genres?)(names?)?", "tags"),
)


def _detail(name: str, setting: str, *spellings: str) -> Role:
    return Role(name, setting, spellings, placed=False, minor=True)


DESCRIPTION = _detail(
    "description",
    "description_column",
    f"({_ITEMS})?(description|descr?)(text|html)?",
    "(long|full)description|body(html)?",
    "shortdescription|overview|synopsis|plot(summary)?|summary|abstract|blurb|about",
)
BRAND = _detail(
    "brand",
    "brand_column",
    f"({_ITEMS})?brands?(name)?",
    "(manufacturer|vendor|maker|make)(name)?",
    "(authors?|artists?|directors?|publisher|studio|developer)(name)?",
    "(brand|manufacturer|vendor)id",
)
PRICE = _detail(
    "price",
    "item_price_column",
    f"({_ITEMS}|unit|variant|current)?price(usd|eur|gbp)?",
    "(regular|retail|list|selling|base)price",
    "saleprice|msrp|rrp",
)
GROUP = _detail(
    "group_id",
    "group_column",
    f"({_ITEMS}|variant)?groupid",  # A column called group is more often a category.
    f"parent({_ITEMS})?(id|sku|asin)|parent",
    "(series|franchise)(id|name)?",
)
ADDED = _detail(
    "added_at",
    "added_column",
    "added(at|on|date)?|dateadded",
    "listed(at|on)|datefirstavailable",
    "created(at|on|date)|datecreated|creationdate|created",
    "published(at|on)",
)
ITEMS: Roles = (CATALOGUE_ID, TITLE, YEAR, CATEGORIES, DESCRIPTION, BRAND, PRICE, GROUP, ADDED)
