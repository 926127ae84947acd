import io
import logging

import pytest

from tests.redaction.samples import KEY
from turnkeeper.redaction.logs import MaskingFormatter, scrub_records
from turnkeeper.redaction.scanner import MASK, Scanner

PASSWORD = "correct horse"


@pytest.fixture
def listen():
    """A handler of one's own, on one logger."""
    added = []

    def listen(name, formatter=None):
        log, handler = logging.getLogger(name), logging.StreamHandler(io.StringIO())
        handler.setFormatter(formatter)
        log.addHandler(handler)
        log.propagate = False
        added.append((log, handler))
        return log, handler.stream

    yield listen
    for log, handler in added:
        log.removeHandler(handler)
        log.propagate = True


def log_a_failure(log):
    try:
        raise OSError(f"cannot send {KEY}") from ValueError(PASSWORD)
    except OSError:
        log.exception("100%% of %s failed", {"password": PASSWORD})


def assert_masked(text):
    assert f"100% of {{'password': '{MASK}'}} failed" in text
    assert f"ValueError: {MASK}" in text
    assert f"OSError: cannot send {MASK}" in text
    assert KEY not in text and PASSWORD not in text


def test_the_formatter_masks_any_librarys_line_and_traceback(listen):
    formatter = MaskingFormatter(logging.Formatter("%(levelname)s %(message)s"), Scanner([PASSWORD]))
    log, stream = listen("some.client", formatter)
    log_a_failure(log)
    assert stream.getvalue().startswith("ERROR 100%")
    assert_masked(stream.getvalue())


def test_our_records_are_masked_for_a_handler_that_is_not_ours(listen):
    log, stream = listen("turnkeeper.some.part")
    scanners = [Scanner([]), Scanner([])]
    for scanner in scanners:
        scrub_records(scanner)
    scanners[0].add(PASSWORD)
    log_a_failure(log)
    assert_masked(stream.getvalue())


def test_other_records_and_those_without_secrets_stay_as_they_are(caplog):
    scrub_records(Scanner([]))
    error = ValueError("plain")
    logging.getLogger("turnkeepers_friend").warning("%s", KEY)
    logging.getLogger("turnkeeper.some.part").warning("%d steps", 3, exc_info=error)
    theirs, ours = caplog.records
    assert (theirs.args, ours.args, ours.exc_info[1]) == ((KEY,), (3,), error)


def test_arguments_that_do_not_fit_are_not_dumped(listen, capsys):
    log, stream = listen("some.client", MaskingFormatter(logging.Formatter(), Scanner([])))
    log.warning("%d keys", KEY)
    assert (stream.getvalue(), capsys.readouterr().err) == ("%d keys (not formatted: TypeError)\n", "")
