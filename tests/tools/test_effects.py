"""Which commands count as a repeat of one whose effect is in doubt."""

import pytest

REPEATS = [
    ("./pay.py 31", "cd /srv && timeout 600 python3 /srv/pay.py --verbose 31"),
    ("python pay.py", "nohup uv run python -u pay.py > log 2>&1 &"),
    ("python -m billing charge", "bash -c 'python3 -m billing charge' | tee log"),
    ("curl -sX POST https://bank.test/pay", "curl --max-time 600 -v -X POST https://bank.test/pay"),
    ("curl --json '{}' https://bank.test/pay", "out=$(curl --json '{}' https://bank.test/pay)"),
    ("echo paid >> ledger; sleep 999", "echo paid >> ./ledger"),
    ("pytest && git push", "git push"),
    ("make test deploy", "make -j 4 test deploy"),
    ("npm run sync", "npm run sync"),
    ("docker run test", "docker run --rm test"),
    ("sed -i s/a/aa/ big", "sed -i s/a/aa/ big"),
    ("python <<EOF\npay()\nEOF", "python3 - <<EOF\npay()\nEOF"),
    ("find . -exec ./send {} ';'", "find . -type f -exec ./send {} +"),
    ("if ./send; then :; fi", "./send"),
    ("sh pay.sh 31", "sh pay.sh 31 --log-level debug"),
    ("./pay.py acme", "uv run --env-file .env pay.py --log-level debug acme"),
    ("curl https://bank.test/pay -d a=1", "curl -o out.json -X POST https://bank.test/pay -d a=1"),
    ("git push", "git push origin main"),
    ("sh pay.sh <<< yes", "sh pay.sh"),
    ("npm run build:deploy", "npm run build:deploy"),
    ("cat pay.py | python", "cat pay.py | python"),
    ("for i in A B; do python3 pay.py $i; done", "python3 -m pay B"),
    ("./pay.py --invoice A", "./pay.py --invoice=A"),
    ("echo `ls` `ls`", "echo `ls` `ls`"),
    ("sh -c 'ls )'", "sh -c 'ls )'"),
    ("./pay\necho `ls` `ls`", "./pay"),
    ("$(" * 99 + "ls" + ")" * 99, "$(" * 99 + "ls" + ")" * 99),
]
OTHERS = [
    ("./pay.py send acme", "./pay.py status acme"),
    ("curl -d a=1 https://bank.test/pay", "curl https://bank.test/pay"),
    ("python -c 'pay()'", "python -c 'look()'"),
    ("git push", "git commit -m Fix"),
    ("echo `ls` `ls`", "echo `ls` `pwd`"),
    ("cd app && ./pay", "cd app && ls"),
]
HARMLESS = [
    "sleep 60",
    "grep -r x / | sort > found",
    "source .venv/bin/activate && python -m pytest -x 2>&1 | tee log",
    "uv run --with pytest pytest",
    "npm ci && npm run build && npx tsc && npm run test:unit",
    "pip install torch; uv pip install torch; apt-get install -y jq",
    "make -j 8 CC=clang; make -j $(nproc); mvn verify",
    "uv run --extra dev pytest; python -u -m pytest -c x.ini; python manage.py test; node --test",
    "./run_tests.sh; bash scripts/test.sh; python3 tests/test_x.py",
    "npm run build:prod; npx next build",
    "curl -X GET https://a.test; wget -T 5 https://a.test; kubectl -n a logs -f b; journalctl -f",
    "cargo test --all; go build ./...",
    "git clone https://example.test/a && git -C a log",
    "curl -fsSLO https://example.test/big.iso",
    "python3 -m http.server 8000",
    "for f in *; do wc $f; done",
]


@pytest.fixture
def effects(bench):
    return lambda command: set(bench.prepare("terminal", command=command).effects)


@pytest.mark.parametrize(("first", "second"), REPEATS)
def test_a_repeat_is_known_however_it_is_spelled(effects, first, second):
    assert effects(first) & effects(second)


@pytest.mark.parametrize(("first", "second"), OTHERS)
def test_other_work_is_no_repeat(effects, first, second):
    assert effects(first) and not effects(first) & effects(second)


@pytest.mark.parametrize("command", HARMLESS)
def test_what_only_looks_builds_tests_or_installs_may_run_again(effects, command):
    assert not effects(command)
