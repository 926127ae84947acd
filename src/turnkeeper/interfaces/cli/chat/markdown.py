"""A reply that is streaming in, as styled text. A block is final once the next one has begun."""

import re

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment, Segments

from turnkeeper.commandline import output
from turnkeeper.views.markdown import literal_code

# rich would hide HTML, link references and images, so they are left as the model wrote them.
_parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])
_parser.use(literal_code)


def rendered(console: Console, text: str) -> str:
    document = Markdown("", code_theme="ansi_dark", hyperlinks=False)  # A link must not hide its address.
    document.parsed = _parser.parse(output.plain(text))
    for token in (token for block in document.parsed for token in block.children or ()):
        if token.type == "softbreak":  # A model's line breaks are intentional.
            token.type = "hardbreak"
    # Parsing decodes entities and percent signs, which can make new control characters.
    segments = [Segment(output.plain(one.text), one.style) for one in console.render(document)]
    with console.capture() as captured:
        console.print(Segments(segments), end="")
    return re.sub(r"(?m) +$", "", captured.get()).strip("\n")


class Stream:
    def __init__(self) -> None:
        self.text = ""
        self.settled = 0  # how many characters of `text` have been returned by `add`

    @property
    def rest(self) -> str:
        return self.text[self.settled :]

    def add(self, delta: str) -> str:
        """Append a delta, and return the blocks that it has made final."""
        self.text += delta
        if "\n" not in delta:
            return ""
        whole_lines = self.rest[: self.rest.rfind("\n") + 1]
        starts = [token.map[0] for token in _parser.parse(whole_lines) if token.level == 0 and token.map]
        if len(starts) < 2:
            return ""
        final = "".join(re.findall(r"[^\r\n]*(?:\r\n?|\n)", whole_lines)[: starts[-1]])
        self.settled += len(final)
        return final
