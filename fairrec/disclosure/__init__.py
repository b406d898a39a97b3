"""The one disclosure policy. All that a guest or a report gets has come through `publish`.

1. **Suppress.** No figure rests on fewer than `MIN_USERS` users, and no such group is named.
2. **Take the suppressed out of totals and counts,** so that a total less its parts tells nothing.
3. **Round.**

All of this works on data. Sentences are made afterwards, from what is left.

A guest may not change who is counted, or two of her links would differ by a few ratings.
"""

from fairrec.disclosure.policy import PublicFrontier, PublicResult, PublicSweep, publish
from fairrec.disclosure.requests import check_guest_change, guest_error, guest_settings

__all__ = [
    "PublicFrontier",
    "PublicResult",
    "PublicSweep",
    "check_guest_change",
    "guest_error",
    "guest_settings",
    "publish",
]
