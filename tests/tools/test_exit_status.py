import json

import pytest

from turnkeeper.tools.shell.status import is_check

CHECKS = [
    "pytest -q",
    "./run.sh",
    "node -r dotenv/config app.js",
    "ruby -c app.rb",
    "node -e 'require(\"./app\")'",
    "cd web && CI=1 timeout 60 npm test",
    "ls; python3 app.py\n",
    "pytest > log 2>&1 && tail log",
    "cat input | python app.py",
    "make || exit 1; echo built",
    "test -d build || mkdir build && make",
    "set -o pipefail; pytest | tail",
    "set -euo pipefail\npytest | tail\necho done",
    "bash -ec 'make; echo built'",
    "python - <<EOF\nimport app\nEOF",
    "./app | diff - expected",
    "diff <(./app) expected",
    "./app | grep -q ready",
    "(cd lib && cargo test)",
    "out=$(pytest) && echo ok",
    "for f in *.py; do python $f; done",
    "find . -name '*.sh' -exec shellcheck {} +",
    "git ls-files | xargs ruff check",
    "source .venv/bin/activate && pytest; exit $?",
    "curl -f localhost:8000/health",
]
NO_CHECKS = [
    "ls -la",
    "/bin/cat app.py | head -20 && wc -l app.py",
    "cd src; git status; git --no-pager diff",
    "sed -n 1,5p app.py",
    "find . -name '*.py' -exec grep -l x {} +",
    "LC_ALL=C sudo grep -r pytest . | xargs echo",
    "bash -c 'ls; pwd'",
    "(ls)",
    "for f in *; do cat $f; done",
    "if [ -f a ]; then cat a; fi",
    "[[ -f app.py ]] && echo there",
    "command -v pytest",
    "python --version",
    "pytest --help",
    "python -m pytest --collect-only -q",
    "python -c 'print(1)'",
    "zcat log.gz && shasum app.py && cargo tree",
    "mkdir -p out && cp a b && chmod +x b && git commit -am x",
    "cat > a.py <<EOF\npytest\nEOF",
    "python -m pip install x; npm install",
    "source .venv/bin/activate",
    "x=1",
    "# pytest",
    "pytest || true",
    "true || pytest",
    "pytest | tail -5",
    "pytest 2>&1 | tee log | grep passed",
    "pytest; echo $?",
    "pytest && echo good || echo bad",
    "pytest || exit 0",
    "pytest &",
    "! pytest",
    "echo $(pytest)",
    "set -e; if pytest; then echo good; fi",
    "set -e; set +e; pytest; true",
    "set -o pipefail; sh -c 'pytest | tail'",
    "{ pytest; } || true",
    "pytest 'unclosed",
    "echo ); pytest",
    "bash -c 'if true; then pytest'",
    "(" * 100 + "pytest" + " )" * 100,
]


def test_only_a_command_that_runs_code_and_shows_its_failure_is_a_check():
    assert [command for command in CHECKS if not is_check(command)] == []
    assert [command for command in NO_CHECKS if is_check(command)] == []


async def test_a_check_verifies_and_a_look_does_not(bench):
    bench.file("app.sh", "echo fine")
    outputs = [await bench.call("terminal", command=command) for command in ("sh app.sh", "ls", "sh gone.sh | tail")]
    assert [(output.failed, output.verified) for output in outputs] == [(False, True), (False, False), (False, False)]


@pytest.mark.parametrize(
    ("command", "is_failure"),
    [
        ("grep -rn absent .", False),
        ("cd . && grep -c absent a", False),
        ("cat a | grep absent", False),
        ("grep -q absent a && echo found", False),
        ("ls | xargs grep absent", False),
        ("diff a b", False),
        ("[ -f gone ]", False),
        ("command -v no-such-program", False),
        ("grep absent gone", True),
        ("cd gone && grep one a", True),
        ("grep one a > gone/out", True),
        ("cat gone && grep one a", True),
        ("sh -c 'exit 1' && grep one a", True),
        ("grep one a; false", True),
        ("set -e; false; grep one a", True),
        ("exit 1", True),
        ("grep absent a <<EOF", True),
    ],
)
async def test_finding_nothing_is_an_answer_and_no_failure(bench, command, is_failure):
    bench.file("a", "one\n")
    bench.file("b", "two\n")
    output = await bench.call("terminal", command=command)
    result = json.loads(output.text)
    assert result["exit_code"] != 0 and not output.verified
    assert (output.failed, "no error" in result.get("note", "")) == (is_failure, not is_failure)


async def test_a_command_that_is_killed_at_its_limit_may_have_had_an_effect(bench):
    output = await bench.call("terminal", command="sleep 60", timeout=0.01)
    assert output.failed and "may have had all or part of its effect" in output.text
