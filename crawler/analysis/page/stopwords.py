"""Words too common to be keywords."""

from functools import cache

import stopwordsiso

# The library's English list holds subjects too, such as "index", "computer" and "fire".
_ENGLISH = """about above according across actually after again against all almost along already also although
always among and another any anyone anything are around available away back based because become been before
being below best better between both but called came can cannot come comes could day did different does doing
done down during each either else enough etc even ever every example few find first following for found four
from further get gets getting give given goes going good got had has have having her here hers herself him
himself his how however include includes including instead into its itself just know last later least less let
like likely look lot made make makes making many may means might more most much must need needs never new next
none nor not note nothing now off often once one only onto other others otherwise our out over own per put
rather read really right said same say says see several shall she should since some someone something still
such sure take than that the their them themselves then there therefore these they thing things think this
those though three through thus time told too two under until upon use used uses using very via want was way
well were what when where whether which while who whom whose why will with within without would year years yes
yet you your"""


@cache
def stopwords(language: str | None) -> set[str]:
    """The language's own, and those of English, which turns up in pages of every language."""
    own = stopwordsiso.stopwords(language) if language and language != "en" else ()
    return {*_ENGLISH.split(), *own}
