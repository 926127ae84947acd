"""An agent's instructions and tools, and the limits of its turns."""

from turnkeeper.config.settings.kinds import Count, Dollars, Positive, Seconds, Table


class AgentSettings(Table, frozen=True):
    workspace: str | None = None
    """The folder that tools work in. Default: the current folder, or `workspace/` in the home for `serve`."""
    instructions: str = ""
    """Text that is added to the system prompt."""
    tools: tuple[str, ...] | None = None
    """The names of the tools that the model may call. Default: all."""
    max_steps: Positive = 90
    """The most steps in one turn. A step is one model reply and the tool calls that it makes."""
    max_seconds: Seconds = 3600
    """The time limit of one turn. Waiting for a person or for a restart does not count."""
    max_cost_usd: Dollars | None = None
    """The spending cap of one turn, including the turns that it delegates. Default: none."""
    daily_cost_usd: Dollars | None = None
    """The home's [budget](budgets.md): the most that all turns together may spend in a day. Default: none."""
    monthly_cost_usd: Dollars | None = None
    """The same, for a calendar month. Default: none."""
    inactivity_seconds: Seconds = 1800
    """How long a model call or tool may go without any activity."""
    verify_on_stop: bool = True
    """Hold a reply back, and ask for a check, if code was changed and no check has succeeded since."""
    verify_nudges: Count = 2
    """How many times in a turn `verify_on_stop` may ask for a check. It asks again only after a further change."""
    review_nudges: Count = 3
    """How many times plugins' `pre_verify` hooks may hold a reply back."""
    acknowledgement_nudges: Count = 2
    """How many times the model is prompted to continue after a reply that only promises work."""
    repeats_warn: Positive = 2
    """Warn the model after this many identical calls in a row with identical results."""
    repeats_halt: Positive = 5
    """Halt the turn after this many repeats. Slow or side-effecting calls get [more](endings.md#the-guardrail)."""
    failures_warn: Positive = 3
    """Warn the model when one tool fails this many times in a row, whatever its arguments."""
    failures_halt: Positive = 8
    """Halt the turn after this many failures with the same message, or three times as many with different ones."""
    compaction: bool = True
    """When the history nears the context window, [clear old tool results, then summarise](context.md#making-room)."""
    continuations: Count = 3
    """How many times the model is asked to continue a reply that the output limit cut off."""
    empty_retries: Count = 3
    """How many times the model is asked again after an empty reply."""
    delegation_depth: Count = 2
    """How many levels deep delegated turns may be nested."""
    model: str | None = None
    """The agent's model: `PROVIDER:NAME`, or the name of a model at the provider of `[model]`. Default: `[model]`."""
