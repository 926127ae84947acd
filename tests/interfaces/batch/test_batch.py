import json
import signal
import threading

import pytest

from tests.support.legacy import LEGACY
from tests.support.provider import call, error, held, never, say
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.interfaces.batch.prompts import PromptFile

PROMPTS = ["Café; and, more", 'Say "hi"\nagain']


@pytest.fixture(autouse=True)
def _echoing(provider):
    provider.script(lambda request: say(request.prompt))


def batch(command, content, *arguments, name="in.csv"):
    (command.workspace / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return command("batch", name, "--output", "out.jsonl", *arguments)


def lines(command, name="out.jsonl"):
    return [json.loads(line) for line in (command.workspace / name).read_text().splitlines()]


CSV = 'id,prompt\n1,"Café; and, more"\n2,"Say ""hi""\nagain"\n'


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r").rstrip(),
        CSV.encode("utf-16"),
        'sep=;\nOur prompts, for June;\n\n" PROMPT ";Id\n"Café; and, more";1\n;\n\n"Say ""hi""\nagain";2;\n',
        'id,prompt,\n1,"Café; and, more",a note\n2,"Say ""hi""\nagain",\n',
        'Prompt\tid\nCafé; and, more\t1\n"Say ""hi""\nagain"\n',
        'prompt\nCafé; and, more\n"Say ""hi""\nagain"\n',
        "\ufeff\r\n" + "\r\n\r\n".join(json.dumps({"Prompt": prompt, "id": 1}) for prompt in PROMPTS),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(command, content):
    assert batch(command, content).returncode == 0
    assert [turn["answer"]["text"] for turn in lines(command)] == PROMPTS


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('id,prompt\n1,A\n2,"B\n3,C\n', "line 3: its quotes"),
        ("id,prompt\n1,A\n2,B, and C\n", "line 3: it has more cells"),
        ("id,prompt\n1,A\n\n2,\n", "line 4: its prompt is empty"),
        ('{"prompt": "A"}\n{"prompt": "B"\n', "line 2: it is not a JSON object"),
        ('{"prompt": "A"}\n{"text": "B"}\n', 'line 2: it has no "prompt"'),
        ("prompt\né\n".encode() + b"\xe9\n", "line 3: it is not UTF-8"),
        ("question\nA\n", "no column named prompt"),
        ("prompt\n", "no prompts"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_line_that_cannot_be_read_is_named_before_anything_runs(command, provider, content, problem):
    done = batch(command, content)
    assert (done.returncode, provider.requests) == (2, []) and problem in done.stderr


def test_a_file_of_something_else_is_not_overwritten(command):
    (command.workspace / "out.jsonl").write_text("My notes.")
    assert batch(command, CSV).returncode == 2 and (command.workspace / "out.jsonl").read_text() == "My notes."


def test_a_line_of_another_store_keeps_an_output_from_being_overwritten(command, provider):
    provider.script(say("Done."))
    batch(command, CSV)
    out = command.workspace / "out.jsonl"
    ours = out.read_text()
    out.write_text(ours + '{"id":"t_other"}\n')
    assert batch(command, CSV).returncode == 2 and "t_other" in out.read_text()
    out.write_text(ours + '{"id":"t_0')  # as a kill leaves it
    assert batch(command, CSV).returncode == 0 and out.read_text() == ours


def test_the_order_is_the_files_and_no_more_run_at_once_than_allowed(command, provider):
    gate, ahead = threading.Event(), []

    def reply(request):
        ahead.append(request.prompt)
        if request.prompt == "9":
            gate.set()
        return held(gate, say("Slow.")) if request.prompt == "0" else say(request.prompt)

    provider.script(reply)
    batch(command, "prompt\n" + "\n".join("0123456789"), "--concurrency", 2)
    assert [turn["input"] for turn in lines(command)] == list("0123456789") == ["0", *(p for p in ahead if p != "0")]


def test_failures_are_counted_kept_and_run_again_only_on_request(command, provider):
    provider.script(lambda request: error(401) if request.prompt == "B" else say("Fine."))
    for content in ("prompt\nA\nB\nA", "prompt\nNew\nA\nB\nA"):
        done = batch(command, content)
        assert done.returncode == 1 and "provider_auth  1" in done.stdout
    assert sorted(request.prompt for request in provider.requests) == ["A", "A", "B", "New"]
    provider.script(say("Mended."))
    assert [batch(command, content, *flags).returncode for flags in (["--retry-failed"], [])] == [0, 0]
    assert [turn["answer"]["text"] for turn in lines(command)] == ["Fine.", "Fine.", "Mended.", "Fine."]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_killed_and_rerun_it_repeats_nothing(command, provider, how):
    def reply(stall):
        return lambda request: (
            call("terminal", command=f"echo {request.prompt} >> marks")
            if not request.results
            else (never() if stall and request.prompt == "C" else say("Done."))
        )

    provider.script(reply(stall=True))
    (command.workspace / "in.csv").write_text("prompt\nA\nB\nC\nD\n")
    arguments = ("batch", "in.csv", "--output", "out.jsonl", "--concurrency", 1, "--trajectories", "steps.jsonl")
    process = command.start(*arguments)
    provider.wait_for(6)
    process.send_signal(how)
    process.wait()
    provider.script(reply(stall=False))
    assert command(*arguments).returncode == 0
    assert (command.workspace / "marks").read_text().split() == list("ABCD")
    assert [turn["input"] for turn in lines(command)] == list("ABCD")
    roles = [one["role"] for one in lines(command, "steps.jsonl")[2]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant"]


def test_a_plain_list_is_taken_as_typed(command):
    typed = ['"To be" or not', '"Yes", she said', 'Compare a,"b" and c', 'A 5" disk, please']
    assert batch(command, "\n".join(["prompt", ",,", *typed])).returncode == 0
    assert [turn["input"] for turn in lines(command)] == typed


def test_half_a_prompt_is_not_lost_to_a_column_without_a_name(command):
    done = batch(command, "prompt,\nHello,\nDelete it, if it is old\n")
    assert done.returncode == 2 and "line 3: it has more cells" in done.stderr


def test_the_output_may_be_standard_output(command):
    (command.workspace / "in.csv").write_text("prompt\nHello\n")
    done = command.outside("batch", "in.csv", "--output", "/dev/stdout")
    assert json.loads(done.stdout.splitlines()[0])["input"] == "Hello"


def test_a_legacy_file_runs_only_once_its_encoding_is_named(command, provider):
    content = "prompt\r\nКогда откроется мост?\r\n".encode("cp1251")
    refused = batch(command, content)
    assert (refused.returncode, provider.requests) == (2, []) and "--encoding" in refused.stderr
    assert batch(command, content, "--encoding", "windows-1251").returncode == 0
    assert [turn["input"] for turn in lines(command)] == ["Когда откроется мост?"]


def test_a_message_on_standard_input_is_held_to_the_same(command, provider):
    message = "橋はいつ開きますか".encode("shift_jis")
    assert command("run", input=message).returncode == 2
    command("chat", input=message + b"\n")
    assert provider.requests == []
    assert command("run", "--encoding", "shift_jis", input=message).returncode == 0
    assert provider.requests[0].prompt.endswith("橋はいつ開きますか")


def read(tmp_path, data, encoding=None):
    (tmp_path / "in").write_bytes(data)
    return [prompt.text for prompt in PromptFile(tmp_path / "in", encoding)]


@pytest.mark.parametrize("form", ["prompt\n{}\n", "id;prompt\r\n1;{}\r\n", '\n{{"prompt": "{}"}}\n'])
@pytest.mark.parametrize(("encoding", "text"), LEGACY.items())
def test_no_encoding_is_guessed(tmp_path, form, encoding, text):
    data = form.format(text).encode(encoding)
    with pytest.raises(InvalidInputError, match=r"line 2: it is not UTF-8.*--encoding"):
        read(tmp_path, data)
    assert read(tmp_path, data, encoding) == [text]


@pytest.mark.parametrize(("saved", "named"), [("utf-8-sig", "UTF8"), ("utf-16", "utf-16-le"), ("utf-16-be", "utf-16")])
def test_a_unicode_encoding_may_be_named_too(tmp_path, saved, named):
    assert read(tmp_path, CSV.encode(saved), named) == PROMPTS


@pytest.mark.parametrize(
    ("data", "encoding", "problem"),
    [
        (b"prompt\nA", "klingon", "no encoding named"),
        (b"prompt\nA", "base64", "no encoding named"),
        (b"prompt\nA\n\x98", "cp1251", "line 3: it is not CP1251"),
        ("prompt\nПривет".encode(), "cp1251", "is UTF-8, not cp1251"),
        (CSV.encode("utf-8-sig"), "cp1251", "byte order mark"),
        (CSV.encode("utf-16")[:-1], None, "not UTF-16"),
    ],
)
def test_an_encoding_that_does_not_fit_is_refused(tmp_path, data, encoding, problem):
    with pytest.raises(InvalidInputError, match=problem):
        read(tmp_path, data, encoding)
