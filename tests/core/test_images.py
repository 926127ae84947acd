"""Old images leave a history first."""

from msgspec.structs import replace

from tests.core.rehearsal import ENDPOINT, Rehearsal, error
from turnkeeper.core.entries import Compacted, ImagesDropped
from turnkeeper.core.files import Image
from turnkeeper.core.messages import images_of


def image(name, size=1000):
    return Image(str(name), "image/png", size)


def shown(play):
    return [int(one.blob) for message in play.sent for one in images_of(message)]


def test_past_twenty_the_older_half_goes_at_once_and_the_text_stays():
    play, drops = Rehearsal(), 0
    for number in range(25):
        play.turn("Seen.", text=f"Number {number}.", images=(image(number),))
        drops += any(isinstance(entry, ImagesDropped) for entry in play.journal)
    assert (shown(play), drops) == (list(range(11, 25)), 1)
    assert play.sent[0].text.startswith("Number 0.\n[Left out: 1 image")


def test_new_images_stay_as_far_as_a_request_can_hold_them():
    play = Rehearsal()
    play.turn("Seen.", images=(image(0),))
    play.turn("Seen.", images=tuple(image(number, 1_000_000) for number in range(1, 15)))
    assert shown(play) == list(range(5, 15))


def test_images_go_before_any_text_is_summarised():
    play = Rehearsal(endpoints=(replace(ENDPOINT, context_window=8000),))
    for number in range(7):
        play.turn("Seen.", images=(image(number),))
    assert shown(play) == [5, 6] and not any(isinstance(entry, Compacted) for entry in play.journal)


def test_an_overflow_costs_the_old_images_first():
    play = Rehearsal()
    for number in range(4):
        play.turn("Seen.", images=(image(number),))
    assert play.turn(error("overflow"), "Fine.").answer.text == "Fine." and shown(play) == [2, 3]
