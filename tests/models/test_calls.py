import json
import re

import pytest

from tests.support.provider import DONE, block, call, calls, chunk, message_end, raw, say
from turnkeeper.core.messages import Result, User
from turnkeeper.core.replies import Finish

OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'
ONE, TWO = [("rain", {"city": "Oslo"})], [("rain", {"city": "Oslo"}), ("rain", {"city": "Rome"})]


def piece(name=None, arguments=None, **head):
    return chunk(tool_calls=[{**head, "function": {"name": name, "arguments": arguments}}])


def usable(reply):
    return [(one.name, None if one.error else json.loads(one.arguments)) for one in reply.message.calls]


FRAGMENTS = {
    "no index": ([piece("rain", OSLO[:4], id="a"), piece(None, OSLO[4:]), piece("rain", ROME, id="b")], TWO),
    "no index, interleaved": (
        [piece("rain", id="a"), piece("rain", id="b"), piece(None, OSLO, id="a"), piece(None, ROME, id="b")],
        TWO,
    ),
    "interleaved by index": (
        [piece("rain", index=0), piece("rain", index=1), piece(None, OSLO, index=0), piece(None, ROME, index=1)],
        TWO,
    ),
    "a first index of 1": ([piece("rain", OSLO[:4], id="a", index=1), piece(None, OSLO[4:], index=1)], ONE),
    "one index, two ids": ([piece("rain", OSLO, id="a", index=0), piece("rain", ROME, id="b", index=0)], TWO),
    "one id, two indexes": ([piece("rain", OSLO, id="a", index=0), piece("rain", ROME, id="a", index=1)], TWO),
    "nothing but another name": ([piece("rain", OSLO), piece("sun", ROME)], [*ONE, ("sun", {"city": "Rome"})]),
    "a new id for each fragment": (
        [piece("rain", OSLO[:4], id="a", index=0), piece("", OSLO[4:], id="b", index=0)],
        ONE,
    ),
    "a nameless fragment at a new index": (
        [piece("rain", OSLO[:4], index=0), piece("", OSLO[4:], id="", index=1)],
        ONE,
    ),
    "the name in each fragment": ([piece("rain", OSLO[:4], id="a", index=0), piece("rain", OSLO[4:], index=0)], ONE),
    "the name comes last": ([piece(None, OSLO, id="a", index=0), piece("rain", index=0)], ONE),
    "no name ever": ([piece(None, OSLO, id="a", index=0)], [("unnamed", None)]),
    "two with no id or index": ([piece("rain", OSLO, id=""), piece("rain", ROME, id="")], TWO),
    "two with one id and index": ([piece("rain", one, id="a", index=0) for one in (OSLO, ROME)], TWO),
    "a second object with no name": ([piece("rain", OSLO, index=0), piece(None, ROME, index=0)], [("rain", None)]),
    "resent whole": ([piece("rain", OSLO, index=0), piece("rain", OSLO.replace(" ", ""), index=0)], ONE),
    "resent with an escape": ([piece("rain", one, index=0) for one in (OSLO.replace("O", "\\u004f"), OSLO)], ONE),
    "resent in another order": (
        [piece("rain", one, index=0) for one in ('{"b": [2], "a": 1}', '{"a": 1, "b": [2]}')],
        [("rain", {"a": 1, "b": [2]})],
    ),
    "resent with closed brackets": ([piece("rain", '{"city": "O"}', index=0), piece("rain", OSLO, index=0)], ONE),
    "arguments resent": ([piece("rain", OSLO[:end], index=0) for end in (3, 9, None)], ONE),
    "an empty object, then the arguments": ([piece("rain", "{}", index=0), piece(None, OSLO, index=0)], ONE),
    "arguments as an object": ([piece("rain", {"city": "Oslo"}, index="0", id=7)], ONE),
    "blank arguments": ([piece("now", "", index=0)], [("now", {})]),
    "cut off": ([piece("rain", OSLO[:-1], index=0)], [("rain", None)]),
    "cut off after an inner object": ([piece("rain", '{"near": '), piece(None, ROME)], [("rain", None)]),
}


@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
@pytest.mark.parametrize("case", FRAGMENTS)
async def test_fragments_find_their_call(outcome, case, finish):
    pieces, expected = FRAGMENTS[case]
    assert usable(await outcome(raw(*pieces, chunk(finish), DONE))) == expected


async def test_at_the_output_limit_only_whole_calls_may_run(outcome):
    reply = await outcome(raw(piece("rain", OSLO, index=0), piece("now", "", index=1), chunk("length"), chunk("stop")))
    assert (reply.finish, usable(reply)) == (Finish.LENGTH, [*ONE, ("now", None)])


@pytest.mark.parametrize(("reason", "arguments"), [("tool_use", {}), ("max_tokens", None)])
async def test_an_anthropic_call_without_input_needs_a_clean_finish(outcome, reason, arguments):
    opened = block(0, {"type": "tool_use", "id": "t", "name": "now", "input": {}})
    assert usable(await outcome(raw(opened, message_end(reason)), "anthropic")) == [("now", arguments)]


@pytest.mark.parametrize(
    "arguments",
    ["[1]", '"x"', "null", '{"n": NaN}', '{"n": 1e999}', "{}{", '{"a":' * 99 + "1" + "}" * 99, '{"a":' + "[" * 9999],
    ids=lambda text: text[:12],
)
async def test_unusable_arguments_are_replaced_and_explained(outcome, kind, arguments):
    (made,) = (await outcome(calls(("rain", arguments)), kind)).message.calls
    assert made.arguments == "{}" and "not run" in made.error


@pytest.mark.parametrize("arguments", ['{"t": "a\\ud83d\\u0000\\n"}', '{"t": "a\ud83d\0\n"}'], ids=["escaped", "bare"])
async def test_arguments_hold_only_storable_text(outcome, kind, arguments):
    assert usable(await outcome(calls(("note", arguments)), kind)) == [("note", {"t": "a\ufffd\ufffd\n"})]


async def test_a_surrogate_pair_split_between_fragments_is_joined(outcome):
    reply = await outcome(raw(piece("note", '{"t": "\ud83d'), piece(None, '\ude00"}'), DONE))
    assert usable(reply) == [("note", {"t": "😀"})]


async def test_ids_are_ours_whatever_the_provider_repeats(provider, connect):
    provider.script(raw(piece("rain", OSLO, id="same", index=0), piece("rain", ROME, id="", index=1), DONE))
    client = connect()
    ids = [one.id for _ in range(2) for one in (await client.ask()).message.calls]
    assert len(set(ids)) == 4 and all(re.fullmatch("[A-Za-z0-9]{9}", one) for one in ids)


async def test_a_call_and_its_result_go_back(provider, connect, kind):
    provider.script(call("rain", city="Tromsø"), say("Wet."))
    client = connect(kind)
    first = (await client.ask()).message
    reply = await client.ask(User("Hello."), first, Result(first.calls[0].id, "9 mm"))
    assert (reply.message.text, provider.requests[1].results) == ("Wet.", ["9 mm"])
    assert "Tromsø" in provider.requests[1].data.decode()


async def test_an_invented_name_goes_back_in_a_form_that_providers_take(provider, connect, kind):
    provider.script(calls(("read_file<|channel|>" + "x" * 99, "{}")), calls(("rain", OSLO)))
    client = connect(kind)
    message = (await client.ask()).message
    await client.ask(User("Hello."), message, Result(message.calls[0].id, "No such tool.", True))
    assert f'"name": "read_file__channel__{"x" * 44}"' in json.dumps(provider.requests[1].body)
