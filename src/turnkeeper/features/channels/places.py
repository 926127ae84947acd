"""What the model is told of each platform, so that it writes what can be shown there."""

_PLAIN = "Markdown works, but headings become bold and tables plain text, so keep to short paragraphs and lists."
PLACES = {
    "telegram": f"You are read on Telegram, often on a phone. {_PLAIN}",
    "slack": f"You are read on Slack. {_PLAIN}",
    "discord": "You are read on Discord. Markdown works, except tables, and a long answer is split up.",
    "matrix": "You are read on Matrix. Markdown works, though some clients show no tables.",
}
