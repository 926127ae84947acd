"""What an agent is told and offered, and the limits of its turns."""

from turnkeeper.config.settings.kinds import Count, Dollars, Positive, Seconds, Table


class AgentSettings(Table, frozen=True):
    workspace: str | None = None
    """The folder that tools work in. Default: the current folder, or `workspace/` in the home for `serve`."""
    instructions: str = ""
    """Added to the system prompt."""
    tools: tuple[str, ...] | None = None
    """The names of the tools on offer. Default: all."""
    max_steps: Positive = 90
    """Steps in one turn. A step is a model reply and the tools that it asks for."""
    max_seconds: Seconds = 3600
    """Working time in one turn. Waiting for a person or for a restart does not count."""
    max_cost_usd: Dollars | None = None
    """The spending cap of one turn, with the turns that it delegates. Default: none."""
    daily_cost_usd: Dollars | None = None
    """No model is called once all turns together have spent this much since midnight UTC. Default: none."""
    inactivity_seconds: Seconds = 1800
    """How long a model call or tool may show no sign of life."""
    verify_on_stop: bool = True
    """Hold a reply back, and ask for a check, if code was changed and no check has succeeded since."""
    verify_nudges: Count = 2
    """How often that check is asked for in a turn. Each time needs a further change."""
    review_nudges: Count = 3
    """How often plugins' `pre_verify` may hold a reply back."""
    acknowledgement_nudges: Count = 2
    """How often a reply that only promises work is nudged on."""
    repeats_warn: Positive = 2
    """The model is warned when this many calls in a row are the same and come to the same."""
    repeats_halt: Positive = 5
    """The turn is halted at this many. Calls that have an effect or are slow get [more](endings.md#the-guardrail)."""
    failures_warn: Positive = 3
    """The model is warned when one tool fails this often in a row, whatever its arguments."""
    failures_halt: Positive = 8
    """The turn is halted at this many that fail in the same words, and at three times as many that differ."""
    compaction: bool = True
    """Summarise older history when it nears the context window."""
    continuations: Count = 3
    """How often a reply that the output limit cut is continued."""
    empty_retries: Count = 3
    """How often the model is asked again after an empty reply."""
    delegation_depth: Count = 2
    """How many levels of delegated turns there may be below a message."""
    model: str | None = None
    """`PROVIDER:NAME`, or a name at the provider of `[model]`. Default: `[model]`."""
