import re
import threading
import zipfile

import pytest

from tests.features.browser.conftest import paths_asked_of, ref
from tests.support.gateway import until
from turnkeeper.tools.protocol import ToolError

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

    editor = "<div contenteditable role=textbox aria-label=Body>Dear <b>Bob</b>, see <a href=/x>this</a></div>"
    page = await session("navigate", url=website.put("/editor", f"{editor}<textarea>Plain</textarea>"))
    assert '"Dear Bob, see this"' in page and 'link "this"' in page and page.count("Plain") == 1
    typed = await session("type", ref=ref(page, '"Body"'), text="new\nline")
    assert r'"new\nline"' in typed and typed.count("line") == 1 and "Status" not in typed

    website.put("/broken", "<h1>Orders</h1>", status=500)
    page = await session("navigate", url=website.put("/gone", "<a href=/broken>Orders</a>", status=404))
    assert "\nStatus: HTTP error 404 Not Found\n" in page
    assert "Status: HTTP error 500" in await session("click", ref=ref(page, "Orders"))
    assert "Status: HTTP error 404" in await session("back")


async def test_a_password_is_not_shown(start, website):
    filled = """<input type=PASSWORD aria-label=Old placeholder=Yours value='tiger  "lily"'>"""
    form = f"<table><tr><td>Was {filled}<td><input type=password aria-label=New></table><input value=plain>"
    form += "<label><input type=radio> Use <input type=password value=lily></label>"
    form += "<div style=pointer-events:none><input type=password value=lily2></div>"
    session = start()
    page = await session("navigate", url=website.put("/", f"<a href=/x>Go <input type=password value=tiger></a>{form}"))
    assert "plain" in page and not re.search('"New".*•', page)
    typed = await session("type", ref=ref(page, 'textbox "New"'), text="marigold")
    assert re.search('textbox "New".*•', typed) and re.search("Yours\n.*•", typed)
    assert not re.search("tiger|lily|marigold", page + typed + await session("snapshot", full=True))

    alike = "<a href=/x>admin</a><p>admin</p><input aria-label=User value=admin><input type=password value=admin>"
    page = await session("navigate", url=website.put("/alike", alike))
    assert page.count("admin") == 3 and re.search('"User".*: admin', page) and page.endswith("•")


async def test_an_approval_request_names_the_element_and_the_page(start, website):
    session = start()
    page = await session("navigate", url=(url := website.put("/", FORM, "text/html; charset=utf-8")))
    name, send = ref(page, 'textbox "Name"'), ref(page, '[ref=e1]"')
    typing, click = session.prepare("type", ref=name, text="Ada\nURL: x"), session.prepare("click", ref=send)
    shown = f"Type 'Ada\\nURL: x' into {name}\nElement: textbox \"Name\"\nURL: {url}"
    assert typing.show() == shown
    await typing.run()
    await session.output("vision")
    assert typing.show() == shown
    assert click.show() == f'Click {send}\nElement: button "Send: \\"now\\" [ref=e1]"\nURL: {url}'
    assert session.prepare("press", key="Enter").show() == f"Press Enter\nURL: {url}"
    assert session.other("another").prepare("click", ref=send).show() == f"Click {send}"

    nameless = "<a href=/x><h3>Buy now</h3></a><div style=cursor:pointer>Delete it</div>"
    page = await session("navigate", url=website.put("/nameless", nameless))
    assert 'Element: link "Buy now"\n' in session.prepare("click", ref=ref(page, "link")).show()
    assert "Element: generic Delete it\n" in session.prepare("click", ref=ref(page, "[clickable]")).show()


async def test_no_key_is_pressed_on_a_page_that_the_model_has_not_seen(start, website):
    may_move = threading.Event()
    website.put("/pay", "<form action=/paid><input name=a autofocus></form><img src=/arrived>")
    website.put("/wait", iter(may_move.wait, True))
    session = start()
    moving = "<input autofocus><script>fetch('/wait').then(got => got.text()).then(() => location = '/pay')</script>"
    await session("navigate", url=website.put("/search", moving))
    may_move.set()
    await until(lambda: "/arrived" in paths_asked_of(website))
    assert "no key was pressed" in await session.failure("press", key="Enter")
    assert not any(path.startswith("/paid") for path in paths_asked_of(website))
    assert "/paid" in await session("press", key="Enter")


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


async def test_a_frame_that_does_not_load_holds_nothing_up(start, website):
    website.put("/map", "<h2>Map</h2>")
    website.put("/stalled", iter(website.closed.wait, True))
    body = """<button onclick="far.scrollIntoView()">Down</button><iframe src=/stalled></iframe>
        <div style="height: 9000px"></div><iframe id=far loading=lazy src=/map></iframe>"""
    session = start()
    page = await session("navigate", url=website.put("/", body))
    assert "A frame has not loaded" in page and "Map" not in page
    assert (await session.output("vision")).images
    await session("click", ref=ref(page, "Down"))

    async def shows_the_map():
        return 'heading "Map"' in await session("snapshot")

    await until(shows_the_map)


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

    def copies():
        return [file.name for file in site.home.glob("sandbox/browsers/*/open-*/upload-*/*")]

    site.write(".env", "SHOP_TOKEN=invented-secret-1234")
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
    assert names == ["a.code-workspace.download", "file.env_x", "report-2.csv", "report.csv"]

    assert "files=[PATH]" in await session("click", ref=ref(page, "File"))
    (site.workspace / "keys.txt").write_text("token=invented-secret-1234")
    with zipfile.ZipFile(site.workspace / "keys.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(site.workspace / "keys.txt", "keys.txt")
    for name in ("keys.txt", "keys.zip"):
        with pytest.raises(ToolError, match="holds a configured secret"):
            await session("click", ref=ref(page, "File"), files=["downloads/report-2.csv", name])
    assert not copies()
    await session("click", ref=ref(page, "File"), files=["downloads/report-2.csv"])
    assert [one.body for one in website.requests if one.path == "/up"] == [b"data"]
    assert "stale" in await session.failure("click", ref="e999", files=["downloads/file.env_x"])
    assert copies() == ["report-2.csv"]  # The page may still submit its form.
    page = await session("navigate", url=website.url)
    assert not copies()

    folder.rename(moved := tmp_path / "moved")
    folder.symlink_to(moved)
    assert "was not saved" in await session("click", ref=ref(page, "Get"))
    assert len(list(moved.iterdir())) == len(names) and not (tmp_path / "planted").exists()


async def test_a_pdf_is_downloaded_and_so_is_what_ends_after_the_last_call(start, website, site):
    def saved():
        return sorted(file.name for file in site.workspace.glob("downloads/*"))

    async def saves(name, tool, **arguments):
        async def is_saved():
            return name in saved() or f"Downloaded downloads/{name}" in await session("snapshot")

        await session(tool, **arguments)
        await until(is_saved)

    session = start()
    url = website.put("/bill.pdf", b"%PDF-1.4 bill", "application/pdf")
    links = "<a href=/bill.pdf>Here</a> <a href=/bill.pdf target=_blank>Tab</a>"
    page = await session("navigate", url=website.put("/", links, Set_Cookie="id=ada"))
    await saves("bill.pdf", "click", ref=ref(page, "Here"))
    await saves("bill-2.pdf", "click", ref=ref(page, "Tab"))
    await saves("bill-3.pdf", "navigate", url=url)
    assert {file.read_bytes() for file in site.workspace.glob("downloads/*")} == {b"%PDF-1.4 bill"}
    assert [one.headers["Cookie"] for one in website.requests if one.path == "/bill.pdf"] == ["id=ada"] * 3
    assert 'link "Here"' in await session("snapshot")

    may_start = threading.Event()
    website.put("/ready.png", (b"" for _ in [0] if may_start.wait()), "image/png")
    website.put("/late", "a,b", "text/csv", Content_Disposition="attachment; filename=late.csv")
    try:
        await session("navigate", url=website.put("/", "Soon<img src=/ready.png onerror=\"location = '/late'\">"))
    finally:
        may_start.set()
    await until(lambda: any(not file.suffix for file in site.home.glob("sandbox/browsers/*/open-*/downloads/*")))
    await session.close()
    assert "late.csv" in saved()
    session = start()
    assert "Downloaded downloads/late.csv" in await session.failure("snapshot")
    with pytest.raises(ToolError, match="No page is open"):
        await session("snapshot")
