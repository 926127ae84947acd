import re

import pytest

from tests.features.browser.conftest import paths_asked_of, ref

pytestmark = pytest.mark.real_server

FORM = """<title>Order</title><div id=app>Loading…</div><script>
setTimeout(() => { app.innerHTML = `
  <label>Name <input id=who value=old></label> <label>Size <select id=size><option>Small<option value=l>Large</select>
  </label> <label><input type=checkbox id=gift> Gift</label> <input type=date id=day aria-label=Day>
  <button disabled>Later</button> <button id=send>Send: "now" [ref=e1]</button>`
  send.onclick = async () => {
    await fetch('/order', {method: 'POST', body: [who.value, size.value, gift.checked, day.value]})
    app.innerHTML = `<p>Thanks, ${who.value}</p><input aria-label=Search onkeyup="document.title = event.key">`
  }
}, 700)</script>"""


async def test_a_form_that_needs_javascript_is_filled_in(start, website, site):
    session = start()
    page = await session("navigate", url=website.put("/", FORM, "text/html; charset=utf-8"))
    assert page.startswith(f"URL: {website.url}/\nTitle: Order\n\n")
    assert "Åsa" in await session("type", ref="@" + ref(page, 'textbox "Name"'), text="Åsa")
    assert "options are: Small, Large" in await session.failure("type", ref=ref(page, "combobox"), text="Huge")
    await session("type", ref=ref(page, "combobox"), text="Large")
    assert "does not take" in await session.failure("type", ref=ref(page, '"Day"'), text="soon")
    await session("type", ref=ref(page, '"Day"'), text="2030-01-02")
    assert "[checked]" in await session("click", ref=ref(page, "checkbox"))
    assert "not enabled" in await session.failure("click", ref=ref(page, '"Later"'))
    done = await session("click", ref=ref(page, '[ref=e1]"'))
    assert "Thanks, Åsa" in done
    assert [one.body.decode() for one in website.requests if one.path == "/order"] == ["Åsa,l,true,2030-01-02"]

    await session("type", ref=ref(done, "Search"), text="x")
    assert "Title: Enter" in await session("press", key="Enter")
    assert "is no key" in await session.failure("press", key="Shift+Nothing")
    seen = await session.output("vision", question="Is it blue?")
    saved = site.workspace / re.search(r"screenshots/\S+\.png", seen.text)[0]
    assert seen.images == (saved.read_bytes(),) and seen.images[0].startswith(b"\x89PNG") and "blue?" in seen.text


async def test_a_stale_ref_clicks_nothing(start, website):
    button = "<button onclick=\"fetch('/clicked')\" id=b>Delete A</button>"
    url = website.put("/", button + "<button onclick=\"b.textContent = 'Delete B'\">Sort</button>")
    session = start()
    first = await session("navigate", url=url)
    second = await session("navigate", url=url)
    assert "stale" in await session.failure("click", ref=ref(first, "Delete A"))
    await session("click", ref=ref(second, "Sort"))
    assert "stale" in await session.failure("click", ref=ref(second, "Delete A"))
    await session.close()
    restarted = start()
    await restarted("navigate", url=url)
    assert "stale" in await restarted.failure("click", ref=ref(first, "Delete A"))
    assert "/clicked" not in paths_asked_of(website)


async def test_dialogs_tabs_and_frames(start, website):
    inner = website.put("/inner", "<button onclick=\"this.textContent = 'Framed'\">Inner</button>")
    website.put("/tab", "<h1>Second</h1><button onclick=window.close()>Close</button>")
    body = f"""<button onclick="alert('Hello')">Alert</button> <a href=/tab target=_blank>Tab</a> <a href=/tab>Here</a>
        <button onclick="out.textContent = 'sure ' + confirm('Sure?')">Confirm</button>
        <button onclick="out.textContent = 'named ' + prompt('Who?')">Prompt</button> <p id=out></p>
        <iframe src="{inner.replace("127.0.0.1", "localhost")}"></iframe>"""
    session = start()
    page = await session("navigate", url=website.put("/", body))
    assert "an alert: Hello" in await session("click", ref=ref(page, "Alert"))
    for answer, outcome in (("Cancel", "sure false"), ("OK", "sure true")):
        dialog = await session("click", ref=ref(page, "Confirm"))
        assert 'dialog "Sure?"' in dialog and "Answer it first" in await session.failure("click", ref=ref(page, "Tab"))
        assert outcome in await session("click", ref=ref(dialog, answer))
    await session("type", ref=ref(await session("click", ref=ref(page, "Prompt")), "textbox"), text="Ada")
    assert "named Ada" in await session("press", key="Enter")
    assert "Framed" in await session("click", ref=ref(page, "Inner"))

    tab = await session("click", ref=ref(page, '"Tab"'))
    assert "A new tab opened" in tab and "Second" in tab
    assert "named Ada" in await session("click", ref=ref(tab, "Close"))
    await session("click", ref=ref(page, '"Tab"'))
    assert "named Ada" in await session("back")
    assert "Second" in await session("click", ref=ref(page, "Here"))
    page = await session("back")
    assert "no earlier page" in await session.failure("back")
    await session("click", ref=ref(page, "Confirm"))
    assert "Second" in await session("navigate", url=f"{website.url}/tab")


async def test_a_long_page_is_read_in_parts_and_scrolls(start, website):
    rows = "".join(f"<p><a href=/row/{number}>Row {number} é</a></p>" for number in range(100))
    more = "<script>onscroll = () => { document.title = 'Scrolled' }</script>"
    session = start()
    session.cap = 3000
    url = website.put("/", f"<p>{'word ' * 200}end</p>{rows}{more}", "text/html; charset=utf-8")
    page = await session("navigate", url=url)
    assert "full=true" in page and "word end" not in page and "/row/0" not in page
    parts = [await session("snapshot", full=True)]
    while found := re.search(r"full=true, offset=(\d+)", parts[-1]):
        parts.append(await session("snapshot", full=True, offset=int(found[1])))
    assert all(len(part.encode()) <= session.cap for part in (page, *parts)) and "word end" in parts[0]
    assert re.findall(rf"/url: {website.url}/row/(\d+)", "".join(parts)) == list(map(str, range(100)))
    assert "past the end" in await session.failure("snapshot", offset=10**6)
    assert "Title: Scrolled" in await session("scroll", direction="down")


async def test_downloads_stay_in_their_folder_and_uploads_arrive(start, website, site, tmp_path):
    def attachment(path, name, body=b"data"):
        return website.put(path, body, "application/octet-stream", Content_Disposition=f'attachment; filename="{name}"')

    def endless():
        while not website.closed.wait(0.01):
            yield b"x" * 50_000

    session, folder = start("[browser]\nmax_file_bytes = 100_000"), site.workspace / "downloads"
    folder.mkdir()
    (folder / "report.csv").symlink_to(tmp_path / "planted")
    attachment("/report", "report.csv")
    upload = "<input type=file aria-label=File onchange=\"fetch('/up', {method: 'POST', body: this.files[0]})\">"
    page = await session("navigate", url=website.put("/", f"<a href=/report>Get</a>{upload}"))
    assert "Downloaded downloads/report-2.csv (4 bytes)" in await session("click", ref=ref(page, "Get"))
    await session("navigate", url=attachment("/odd", "../../.env x"))
    assert "a.code-workspace.download" in await session("navigate", url=attachment("/run", "a.code-workspace"))
    for body in (b"x" * 100_001, endless()):
        assert "larger than 100 KB" in await session("navigate", url=attachment("/large", "large.bin", body))
    names = sorted(file.name for file in folder.iterdir())
    assert names == ["a.code-workspace.download", "env_x", "report-2.csv", "report.csv"]

    assert "files=[PATH]" in await session("click", ref=ref(page, "File"))
    await session("click", ref=ref(page, "File"), files=["downloads/report-2.csv"])
    assert [one.body for one in website.requests if one.path == "/up"] == [b"data"]

    folder.rename(moved := tmp_path / "moved")
    folder.symlink_to(moved)
    assert "was not saved" in await session("click", ref=ref(page, "Get"))
    assert len(list(moved.iterdir())) == len(names) and not (tmp_path / "planted").exists()
