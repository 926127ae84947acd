"""What a job's runs may have changed after reading outside content, and so can no longer vouch for a URL.

The text that a run wrote is no guide, since a run can disguise a URL.
"""

from turnkeeper.core.entries import Accepted, CallChecked, Entry, Replied, Tampered, ToolFinished
from turnkeeper.features.cron.backlog import effects

_MAY_CHANGE_SKILLS = ("skill_manage", "delegate_task")  # Commands and file tools can only read them.


def tampered(entries: list[Entry]) -> tuple[Tampered, ...]:
    """By this run, or by the earlier ones that it was told of."""
    acts = effects(entries) - {one.call for one in entries if isinstance(one, CallChecked) and one.only_quotes}
    found, has_read_outside = set[Tampered](), False
    for entry in entries:
        if isinstance(entry, Accepted):
            found, has_read_outside = set(entry.exposure.tampered), entry.exposure.outside
        elif isinstance(entry, ToolFinished):
            has_read_outside |= entry.outside
        elif isinstance(entry, Replied):
            for call in (call for call in entry.reply.message.calls if call.id in acts):
                if has_read_outside or call.name == "delegate_task":  # A child can read and act by itself.
                    found.add("files")
                    if call.name in _MAY_CHANGE_SKILLS:
                        found.add("instructions")
    return tuple(sorted(found))
