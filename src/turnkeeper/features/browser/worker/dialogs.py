"""A page's confirm or prompt, shown as elements with refs, so that the model answers it with the usual tools."""

import contextlib
import json

from playwright.async_api import Dialog, Error

from turnkeeper.features.browser.messages import Action, Back, Click, Navigate, Press, Snapshot, Type
from turnkeeper.features.browser.worker.errors import ActionError
from turnkeeper.features.browser.worker.refs import Numbers


class Question:
    def __init__(self, dialog: Dialog) -> None:
        self.page, self._dialog, self._text = dialog.page, dialog, dialog.default_value
        self._refs: dict[str, int] = {}

    def snapshot(self, numbers: Numbers) -> str:
        labels = ["textbox"] * (self._dialog.type == "prompt") + ['button "OK"', 'button "Cancel"']
        self._refs = self._refs or dict(zip(labels, numbers, strict=False))
        lines = [f"- dialog {json.dumps(self._dialog.message[:2000], ensure_ascii=False)}"]
        for label, number in self._refs.items():
            lines.append(f"  - {label} [ref=e{number}]" + (f": {self._text[:2000]}" if label == "textbox" else ""))
        return "\n".join(lines)

    def verdict(self, action: Action) -> bool | None:
        """Whether the action accepts or dismisses the dialog. None if the dialog stays open."""
        match action:
            case Click(ref, files=()) if ref in (self._refs.get('button "OK"'), self._refs.get('button "Cancel"')):
                return ref == self._refs['button "OK"']
            case Press("Enter" | "Escape") if self._refs:
                return action.key == "Enter"
            case Navigate() | Back():
                return False
            case Type(ref, text) if ref == self._refs.get("textbox"):
                self._text = text
                return None
            case Snapshot():
                return None
            case _:
                raise ActionError("A dialog is open, so nothing was done. Answer it first.")

    async def answer(self, *, accept: bool) -> None:
        with contextlib.suppress(Error):  # The page has closed it by navigating.
            await (self._dialog.accept(self._text) if accept else self._dialog.dismiss())
