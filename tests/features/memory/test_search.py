"""The search of earlier turns: what it finds, in which order, and for whom."""

import re
from urllib.parse import quote

import pytest

from tests.support.damage import tamper
from turnkeeper.core.entries import TurnOptions
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import filters
from turnkeeper.store.search import ranking, terms
from turnkeeper.store.submission import Submission
from turnkeeper.testing import ScriptedModel, VirtualClock, call
from turnkeeper.tools.protocol import Context, ToolError

DAY = 86_400


class Talks:
    """A gateway whose model answers "Noted.", and its `session_search` as the runner calls it."""

    def __init__(self, site):
        self.site, self.clock, self.answers = site, VirtualClock(), []

    async def start(self, settings=""):
        self.site.configure('[cron]\ntimezone = "UTC"', settings)
        model = ScriptedModel(lambda _: self.answers.pop(0) if self.answers else "Noted.")
        self.client = await self.site.serve(model, clock=self.clock)
        self.engine = self.client.gateway.engine
        return self

    async def say(self, text, *answers, session=None, user="owner", group=""):
        self.answers += answers
        service = Service(self.engine, Principal("api", user, group, is_scoped=True))
        admitted = await service.submit(Submission(text=text, session=session))
        return (await service.ended(admitted.turn)).id

    async def tool(self, options=TurnOptions(), session="s", cap=50_000, **arguments):  # noqa: B008
        context = Context(self.site.workspace, session, "t", "c", options=options, output_cap=cap)
        return (await self.engine.builder.tools["session_search"].prepare(arguments, context).run()).text

    async def hits(self, options=TurnOptions(), **arguments):  # noqa: B008
        return re.findall(r"turn (t_\w+)\]", await self.tool(options, **arguments))

    async def listed(self, query):
        return [turn["id"] for turn in await self.client.listed(f"/v1/turns?{query}")]

    async def paged(self, query):
        found, after = [], ""
        while after is not None:
            page = await self.client.get(f"/v1/turns?{query}&after={after}")
            found, after = found + [turn["id"] for turn in page["data"]], page["next"]
        return found


@pytest.fixture
def talks(site):
    return Talks(site)


async def test_rare_words_rank_first_alike_in_the_tool_the_api_and_the_command(site, talks):
    await talks.start()
    both, cabin = await talks.say("We rented the cabin for the summer."), await talks.say("Cabins are cold.")
    summers = [await talks.say(f"Summer note {n}.") for n in range(4)]
    await talks.say("What is the time?")
    query, best_first = "What is the summer cabin renting?", [both, cabin, *reversed(summers)]
    assert await talks.hits(query=query) == await talks.listed(f"search={quote(query)}") == best_first
    assert await talks.paged(f"search={quote(query)}&limit=2") == best_first
    assert [(hit["id"], hit["snippet"]) for hit in await site.json("sessions", "search", query, "--limit", "1")] == [
        (both, "We rented the cabin for the summer.")
    ]
    assert not any("snippet" in turn for turn in await talks.client.listed("/v1/turns"))


async def test_words_are_found_in_their_other_forms_and_in_every_script(talks):
    await talks.start()
    said = {
        "I bought two kayaks.": ["buy", "KAYAKING"],
        "Café in Tromsø, Straße 5": ["cafe", "cafe\u0301", "tromso", "strasse", "ｃａｆｅ"],
        "Мы купили новые книги и ёлку": ["книга", "елка"],
        "मुझे किताबें पसंद हैं": ["किताब"],
        "다음 달에 부산으로 출장을 갑니다": ["부산 출장", "달", "부산에서"],
        "我的猫叫小白": ["猫", "猫的名字"],
        "コーヒーを飲みました": ["コーヒー", "ｺｰﾋｰ"],
        "ฉันชอบกินข้าวผัด": ["ข้าวผัด"],
        "To be or not to be": ["to be"],
        "Call get_user_id at v1.2e5": ["user_id", "2e5"],
    }
    turns = {text: await talks.say(text) for text in said}
    await talks.say("สวัสดีครับ")
    for text, queries in said.items():
        assert {query: await talks.hits(query=query) for query in queries} == dict.fromkeys(queries, [turns[text]])  # noqa: RUF024
    adjacent, apart = await talks.say("我想去东京旅行"), await talks.say("北京以东")
    assert await talks.hits(query="东京") == [adjacent, apart]


async def test_a_name_that_is_also_a_stop_word_counts(talks):
    await talks.start()
    wills = await talks.say("My brother Will has his birthday on the third of March, as I recall.")
    await talks.say("Ann's birthday is in June.")
    assert (await talks.hits(query="When is Will's birthday?"))[0] == wills
    assert (await talks.hits(query="When will the birthday be?"))[0] != wills


async def test_all_turns_of_a_rare_word_are_ranked_and_a_cursor_cannot_widen_the_search(talks, monkeypatch):
    for bound, value in {"_COUNTED_TURNS": 5, "_CANDIDATES": 4}.items():
        monkeypatch.setattr(ranking, bound, value)
    await talks.start()
    oldest = await talks.say("Ferns, ferns, ferns.")
    for _ in range(6):
        await talks.say("There were some ferns along the path that we took.")
    assert (await talks.hits(query="ferns orchids"))[0] == oldest
    assert await talks.listed(f"search=ferns&until=9999-12-31&after={10**14}.0") == await talks.listed("search=ferns")


async def test_any_query_is_only_text(talks):
    await talks.start()
    turn = await talks.say("The plover " + "x" * 5000)
    for query in ('"plover', "plover* NEAR(a b)", "NOT plover", "body:plover & !(", "plover\0'; --", "\\ plover {a,b}"):
        assert await talks.hits(query=query) == await talks.listed(f"search={quote(query)}") == [turn]
    for query in (terms.label("person", "owner"), "era:0", "?!", "\0", "\u0301"):
        assert await talks.listed(f"search={quote(query)}") == []
    for arguments in ({"query": "?!"}, {"since": "May"}, {"turn": turn, "query": "a"}, {"offset": 5}, {"turn": "\0"}):
        with pytest.raises(ToolError):
            await talks.tool(**arguments)
    for query in ("search=a&after=7", "after=7.1", "until=9999-12-31T99", "since=2026-02-02&until=2026-01-01"):
        assert (await talks.client.request("GET", f"/v1/turns?{query}"))[0] == 400


async def test_snippets_show_the_matches_deep_inside_long_texts(talks):
    await talks.start()
    filler = "The weather was mild all along the coast. " * 800
    message = f"{filler}The ferry leaves at nine. {filler}Our cabins are in Reine. {filler}"
    await talks.say(message, "天气很好。" * 2000 + "渡轮九点出发。" + "天气很好。" * 99)
    query = "ferries cabin 渡轮"
    (hit,) = await talks.client.listed(f"/v1/turns?search={quote(query)}")
    for shown in (hit["snippet"], await talks.tool(query=query)):
        assert all(part in shown for part in ("ferry leaves at nine", "cabins are in Reine", "渡轮九点出发"))
        assert len(shown) < 1200


async def test_a_turn_that_searched_does_not_outrank_what_it_found(talks):
    await talks.start()
    evidence = await talks.say("After a long talk with the whole family, we chose the cabin in Reine.")
    echo = await talks.say("Which cabin?", call("session_search", query="cabin"), "The cabin in Reine.")
    assert await talks.hits(query="which cabin") == [evidence, echo]


async def test_dates_are_read_and_shown_in_the_users_zone(talks, monkeypatch):
    monkeypatch.setattr(filters, "_MARGIN", 1)
    await talks.start('[users.ada]\ntimezone = "Pacific/Honolulu"')
    ada, days = TurnOptions(user="ada"), []
    for n in range(5):  # at 09:00 UTC from January 1, which is 23:00 of the day before for her
        days.append(await talks.say("A plover.", user="ada", session=f"day{n}"))
        talks.clock.advance(DAY)
    dates = "since=2026-01-02&until=2026-01-03"
    assert await talks.listed(dates) == await talks.listed(f"{dates}&search=plover") == [days[2], days[1]]
    hers = {"since": "2026-01-02", "until": "2026-01-03"}
    assert await talks.listed(f"{dates}&user=ada") == await talks.hits(ada, query="plover", **hers) == days[3:1:-1]
    assert await talks.hits(ada, **hers) == days[3:1:-1]
    assert await talks.listed("user=ada&until=2026-01-02T09:00Z") == days[:1]
    assert "Sat 2026-01-03 23:00 HST" in await talks.tool(ada, **hers)


async def test_no_query_lists_recent_sessions_and_a_hit_opens_among_its_neighbours(talks):
    await talks.start()
    long = " ".join(f"w{n}" for n in range(900))
    trip = [await talks.say(long if n == 3 else f"Step {n}.", session="trip") for n in range(7)]
    other = await talks.say("Hello.", session="other")
    assert await talks.hits() == [other, trip[-1]]
    assert await talks.hits(turn=trip[3], limit=4) == trip[1:6]
    pages = [await talks.tool(turn=trip[3], cap=2000)]
    while more := re.search(r"…\n\[.* use offset=(\d+)\.\]$", pages[-1]):
        pages[-1:] = [pages[-1][: more.start()], (await talks.tool(turn=trip[3], cap=2000, offset=int(more[1])))[1:]]
    assert all(len(page.encode()) <= 2000 for page in pages) and long in "".join(pages)
    assert "Step 2." in pages[0] and "Step 4." in pages[-1]


@pytest.mark.parametrize("labels_collide", [False, True])
async def test_everybody_searches_only_their_own(talks, monkeypatch, labels_collide):
    if labels_collide:
        monkeypatch.setattr(terms, "label", lambda *_: "zz0")
    await talks.start()
    before_linking = await talks.say("A plover.", user="telegram:42")
    await talks.client.close()
    await talks.start('[users.ada]\naccounts = ["telegram:42"]')
    owners, adas = (
        await talks.say("A plover.", session="main"),
        await talks.say("A plover.", user="ada", session="main"),
    )
    bos = await talks.say(f"A plover. {terms.label('person', 'ada')}", user="bo", session="main")
    in_group = [await talks.say("A plover.", user=who, group="telegram:-1", session="g") for who in ("bo", "ada", "bo")]
    everything = {before_linking, owners, adas, bos, *in_group}
    assert set(await talks.listed("search=plover")) == everything
    assert set(await talks.listed("search=plover&user=ada")) == {before_linking, adas, in_group[1]}
    assert await talks.listed("search=plover&user=ada&session=main") == [adas]
    for options, own in (
        (TurnOptions(), {owners}),
        (TurnOptions(user="ada"), {before_linking, adas, in_group[1]}),
        (TurnOptions(user="ada", group="telegram:-1"), set(in_group)),
        (TurnOptions(user="ada", group="telegram:-2"), set()),
        (TurnOptions(is_anonymous=True), set()),
    ):
        assert set(await talks.hits(options, query="plover")) == own >= set(await talks.hits(options))
        for turn in own:
            assert turn in (opened := set(await talks.hits(options, turn=turn))) and opened <= own
        for turn in everything - own:
            with pytest.raises(ToolError, match="There is no turn"):
                await talks.tool(options, turn=turn)
    assert await talks.hits(TurnOptions(is_anonymous=True), session="main", query="plover") == [owners]


async def test_a_store_larger_than_the_bounds_still_gives_the_best_old_turn_and_whole_lists(site, talks, monkeypatch):
    for name, bound in {"_COUNTED_TURNS": 4, "_CANDIDATES": 6, "_MORE_CANDIDATES": 0, "_BLOCK": 2}.items():
        monkeypatch.setattr(ranking, name, bound)
    monkeypatch.setattr(filters, "_WALKED", 2)
    await talks.start()
    turns = []
    for n, text in enumerate(["heron plover", *["heron", "plover"] * 5], 1):
        turns.append(await talks.say(text, user="ada", session=f"s{n % 2}"))
        is_postgres = bool(talks.engine.home.settings.store.url)
        skip = (
            "SELECT setval('turns_n_seq', $1)"
            if is_postgres
            else "UPDATE sqlite_sequence SET seq = $1 WHERE name = 'turns'"
        )
        await tamper(site, skip, n * 5000)
    best, *others = await talks.paged("user=ada&search=heron+plover&limit=3")
    assert best == turns[0] and sorted(others) == sorted(turns[5:])
    assert await talks.paged("user=ada&status=completed&origin=api&limit=4") == turns[::-1]
    assert await talks.listed("user=ada&session=s1&origin=api") == turns[::-2]
    assert await talks.listed("user=ada&origin=cli") == []
