"""The shell parser. Only generated scripts are run, in a temporary folder and with no program on the PATH."""

import random
import re
import shutil
import subprocess
from contextlib import suppress
from itertools import dropwhile, product

import pytest

from turnkeeper.tools.shell.syntax import KEYWORDS, Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import ASSIGNMENT, PIPE_FILE, UNKNOWN, VARIABLE


def lines(block):
    return [line.strip().replace("⏎", "\n").replace("⇥", "\t") for line in block.strip().splitlines()]


def everything(commands):
    for command in commands:
        yield command
        for inner in command.inner:
            yield from everything(inner)


def runs(text):
    words = (one.words for one in everything(parse(text)))
    return [
        list(dropwhile(lambda word: word in {*KEYWORDS, "time", "-p"} or ASSIGNMENT.fullmatch(word), one))
        for one in words
    ]


def is_unparsed(text):
    return any(command.is_unparsed for command in parse(text))


RUNS_RM = r"""
    cat <<EOF⏎x⏎  $(rm a)⏎EOF
    cat <<EOF; rm a⏎x⏎EOF
    echo $((rm a) | cat)
    r\⏎m a
    rm \⏎  a
    rm 2>/dev/null a
    >f rm <g a 2>&1
    ls⏎\rm a
    ls⏎\⏎rm a
    ls # a comment \⏎rm a
    echo $(ls)#b; rm a
    a | b | c⏎rm a > f
    cat <<EOF | rm a⏎x⏎EOF
    cat <<EOF > f && rm a⏎x⏎EOF
    cat <<EOF⏎'$(case x in x) rm a;; esac)'⏎EOF
    cat <<-EOF⏎⇥x⏎⇥EOF⏎rm a
    echo '<<EOF'⏎rm a⏎EOF
    echo $((1<<EOF))⏎rm a⏎EOF
    echo ${x/b/$(rm a)}
    echo ${x[$(rm a)]}
    [[ -f $(rm a) ]]
    (( $(rm a) > 1 ))
    echo $[ `rm a` ]
    for ((i = $(rm a); i < 1; i++)) do :; done
    case $(rm a) in x) ;; esac
    case x in $(rm a)) ;; esac
    case x in (x | y) ls;& z) rm a;; esac
    x=(1 $(rm a))
    time rm a
    time -p { rm a; }
    time (rm a)
    ! rm a
    ! { rm a; }
    coproc rm a
    $'rm' $"a"
    a[1]=x rm a
    a.b=() { rm a; }
    echo $'\''; rm a
    echo é😀 "ü"; rm a
"""

UNPARSED = r"""
    {fd}>f rm a
    echo a\⏎#b; rm a
    echo \ #b; rm a
    cat <<A <<'B'⏎it's⏎A⏎"⏎B⏎rm a
    cat <<A; cat <<B⏎x⏎A⏎$(rm a)⏎B
    cat <<EOF⏎`rm a`⏎EOF
    cat <<EOF⏎E\⏎OF⏎rm a
    cat <<E"O"F⏎x\⏎EOF⏎rm a
    cat <<EOF⏎ EOF⏎EOFX⏎'⏎EOF⏎rm a
    cat <<EOF "x⏎EOF⏎"; rm a⏎EOF
    echo ${x:-`rm a`}
    echo ${x#$(rm a)}
    echo ${x:-<(rm a)}
    echo "${x:-'$(rm a)'}"
    echo `ls` `rm a`
    echo `echo \`rm a\``
    echo "`rm \"a\"`"
    [[ x =~ (b|`rm a`) ]]
    for x do rm a; done
    if (ls) then rm a; fi
    if [[ x ]] then rm a; fi
    coproc name { rm a; }
    {rm,a}
    {,rm} a
    [[ $a =~ ^[0-9]+(\.[0-9]+)?$ && ( -n $b || $c == *.@(a|b) ) ]]
    exec 3<> f 4>&- 5<&0
    echo "unclosed
    echo 'unclosed
    echo `unclosed
    echo $(unclosed
    echo ${unclosed
    echo )
    ls >
    if true; then ls
    [[ -f a
    cat <<EOF⏎never ended
    cat <<$x⏎$x
    echo $(cat <<E⏎E)⏎rm a⏎E⏎)
    echo "$\⏎(rm a)"
    echo `echo )`
    echo ${x@P}
    [[ 'a[$(rm a)]' -eq 1 ]]
    x='a[$(rm a)]'; echo $((x))
    a[ #]=1; rm a
    "x=1/../program" ls
    ls >&'$(rm a)'
    ls !(a)
    echo "$(v=(\; b))" <<E⏎rm a⏎E
"""

EVERYDAY = r"""
    echo == tests ==
    echo a > /tmp/a.$$; mkdir /tmp/t_$$
    python3 - <<'EOF'; echo $?⏎print(1)⏎EOF
    python3 - <<EOF > out 2>&1 &⏎print(1)⏎EOF
    cat > a <<EOF⏎a:⏎  ${NAME}⏎  $(date +%F)⏎EOF
    awk '{c[$(NF-1)]++}' a
    (( 3 > 2 )) && echo ok
    python3 - <<'PY' 2>&1 | tail -5⏎print("it's")⏎PY
    python3 - <<EOF⏎print($n)⏎EOF
    git commit -m "$(cat <<'EOF'⏎Don't (ever) use `x` or "y⏎⏎1) it's $(odd⏎EOF⏎)"
    gh pr create --title "Fix #1" --body "$(cat <<EOF⏎## Summary⏎- \`a\` in $PWD⏎EOF⏎)" && echo done
    git log --format='%h %s' HEAD@{1}..HEAD^ -- '*.py' | head -5
    git diff @{u}...HEAD~2 --stat
    python3 -c "import sys; print(f'{1 << 2}', sys.argv[1:])"
    python3 -c '⏎for i in range(3):⏎    print("a" % {i: 2})⏎'
    cat > a.js <<'EOF'⏎const a = `${b}`;⏎EOF
    node -e 'console.log(a[`${b}`])'
    curl -sS https://a.test/x?y=1&z=2#top
    curl -H "Authorization: Bearer ${TOKEN:?}" -d '{"a":[1,2]}' -w '%{http_code}\n' localhost:8000/a
    curl -w %{http_code} -o /dev/null "http://[::1]:80/"
    sed -i -E 's/(a|b)$/\1/; /^#/d' a
    sed "s|$a|${b//\//_}|g" a
    sed -n '$p' a
    awk -F'\t' '{s += $2} END {print s}' a
    awk "{print \$1}" a
    find . \( -name '*.a' -o ! -name b \) -exec wc -l {} + -exec ls {} \;
    find . -print0 | xargs -0 -I{} cp {} {}.bak
    grep -rn "a$" . --include=*.{c,h} | cut -d: -f1 | sort -u
    grep -E "^(a|b)$|c$" a
    grep 'a$' b | grep -v '^$'
    echo 'it'\''s' "cost: 5$" $ a=b == c
    for f in *.py; do echo "${f%.py}" ${#f} ${f##*/}; done
    for i in {1..3} $(seq 3); do sleep $((i * 2)) & done; wait
    for ((i = 0; i < 3; i++)); do echo $i; done
    while IFS= read -r line; do echo "$line"; done < <(ls)
    while read a b; do echo $a; done <<< "$x" 2>/dev/null | sort
    until nc -z localhost 80; do sleep .5; done
    if [ "$a" != b -a ! -f c ]; then echo a; elif test -d b; then :; else exit 1; fi
    if ! command -v jq &>/dev/null; then echo no >&2; fi
    [ $? -eq 0 ] && echo ok || { echo no; exit 1; }
    case "$1" in -h | --help) usage ;; *.tar.gz|"") ;; [0-9]*) echo n ;; *) exit 2 ;; esac
    a= b="" c=~/x ls
    export PATH="$HOME/bin:$PATH" A=1; unset B
    declare -A m=([a]=1 ["b c"]=2); m[d]=3; echo "${!m[@]}" "${m[$k]}"
    files=(⏎a # first⏎"b c"⏎); files+=(d)
    local a=1 b=(x y)
    IFS=$'\n' a=($(ls))
    n=0; ((n++)); let n+=1; echo $((16#ff + (n << 2)))
    f() {⏎  local a=$1⏎  return 0⏎}⏎f x
    function my-task() { ls; }
    (cd a && make) > log 2>&1 &
    diff <(sort a) <(sort b) |& tee >(wc -l)
    trap 'echo "$?"' EXIT; set -euo pipefail
    docker ps --format '{{.Names}}' --filter name=a; docker inspect -f {{.Id}} a
    pip install -e .[dev] 'a>=1' b==2
    pytest tests/a.py::test_b[c-1] -k "a and not b"
    printf '%s\n' "${a[@]}" $'a\tb' "$@" $$ $! $#
    echo "today is `date +%F`" "$(basename "$(pwd)")"
    make \⏎  -j4 \⏎  all &&⏎  # then test⏎  make test |⏎  tail
    ls | grep a | wc -l⏎echo a > f⏎ls
    time (make -j4) 2>&1
    echo "${a:-"b c"}" "${a:+'b'}" ${a:0:2} ${a: -1} ${a,,}
    # a comment, then a command⏎ls # with another
    case $a in b|"c; d"|${e#f}) echo for x done;; esac
"""


@pytest.mark.parametrize("text", lines(RUNS_RM))
def test_a_command_is_found_wherever_bash_would_run_it(text):
    assert ["rm", "a"] in runs(text) and not is_unparsed(text)


@pytest.mark.parametrize("text", lines(UNPARSED))
def test_what_is_uncertain_is_unparsed_and_hides_nothing_before_it(text):
    commands = parse(f"first a\n{text}")
    assert commands[0].words == ["first", "a"] and commands[-1] == Simple(is_unparsed=True)


@pytest.mark.parametrize("setting", ["{}", "cd a && (\n{}\n) 2>&1 | tail", 'x="$(\n{}\n)"', "if a; then\n{}\nfi\n"])
def test_everyday_commands_are_parsed(setting):
    assert [text for text in lines(EVERYDAY) if is_unparsed(setting.format(text))] == []


def test_everyday_commands_are_parsed_the_same_after_one_another():
    def programs(text):
        return [words[:1] for words in runs(text)]

    for first, second in product(lines(EVERYDAY), lines(EVERYDAY)[::5]):
        text = f"{first}\n{second}"
        assert programs(text) == programs(first) + programs(second) and not is_unparsed(text), text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.{c,h} {a,b{1,2}}x", ["a.c", "a.h", UNKNOWN]),
        ("{} {a} '{a,b}' {a\\,b} {a,'b c',}", ["{}", "{a}", "{a,b}", "{a,b}", "a", "b c"]),
        ("a{1..3}b", [f"a{UNKNOWN}b"]),
        ("x" + "{a,b}" * 20, [f"x{UNKNOWN}"]),
        ("$a{b,c} $a/{b,c}", [f"\0a\0{UNKNOWN}", "\0a\0/b", "\0a\0/c"]),
        (
            "~ ~/'a' '~' \\~/a ~\"/a\"",
            ["~", "~/a", "./~", "./~/a", "./~/a"],
        ),
        ('$a "${b}c" $1 ${c:-d} <(e)', ["\0a\0", "\0b\0c", UNKNOWN, UNKNOWN, PIPE_FILE]),
        ("é 😀'ü' \"é$a\"", ["é", "😀ü", "é\0a\0"]),
        ("\"a\\b\\\"\" '' $'a\\tb'", ['a\\b"', "", "a\tb"]),
    ],
)
def test_words_are_spelled_as_the_program_receives_them(text, words):
    assert [command.words for command in parse(f"echo {text}")] == [["echo", *words]]


def test_a_carriage_return_is_no_blank_as_the_grammar_thinks():
    assert is_unparsed("ls \r#; rm a")


def test_a_script_without_commands_is_empty():
    assert parse("") == parse("\n# a comment\n") == []


def test_keywords_assignments_and_operators_are_kept():
    commands = parse("if A={1,2} a | b; then c && d & fi\nfor x in 1; do { e; }; done")
    assert [(" ".join(one.words), one.then, one.piped) for one in commands] == [
        ("if A={1,2} a", "|", False),
        ("b", ";", True),
        ("then c", "&&", False),
        ("d", "&", False),
        ("fi", "\n", False),
        ("for x in 1", ";", False),
        ("do { e", ";", False),
        ("}", ";", False),
        ("done", "\n", False),
    ]


def test_redirections_belong_to_their_own_command():
    first, second = parse("a <<<s <i 2>&1 >>l &>o <<E && c >&f 3<&0\n$x\nE")
    assert (first.reads, first.writes, first.appends) == (["i"], ["l", "o"], ["l"])
    assert first.input == ["s", "\0x\0\n"]
    assert second == Simple(words=["c"], writes=["f"], then="\n")
    assert parse("echo $(< f)")[0].inner == [[Simple(reads=["f"])]]


def test_only_unquoted_patterns_are_globs():
    assert parse("ls *.a '*' \\? \"b\"? [cd] $? {x,y*} <i* >'o*'")[0].globs == ["*.a", "b?", "[cd]", "y*", "i*"]


@pytest.mark.parametrize("head", ["ls()", "ls ( )\n", "function ls", "function ls ()"])
def test_the_name_of_a_function_is_no_command(head):
    assert parse(head + " { a; }") == [
        Simple(defines="ls"),
        Simple(words=["{", "a"], then=";"),
        Simple(words=["}"], then="\n"),
    ]


@pytest.mark.parametrize(
    "piece",
    [
        *"({`\"'\\)a[",
        "$(",
        "((",
        "$((",
        '"${',
        "a|",
        "a;",
        "a&&",
        "a=(",
        ")(",
        "<<a ",
        "<<a\n",
        "{a,b}",
        "if ",
        "${a:-$()",
    ],
)
def test_a_huge_command_hides_nothing_that_follows_it(piece):
    with suppress(TooIntricateError):
        text = piece * (120_000 // len(piece)) + "\nrm a"
        assert is_unparsed(text) or ["rm", "a"] in runs(text)


@pytest.mark.parametrize(("opener", "closer"), [("$(", ")"), ("( ", " )"), ('"$(', ')"'), ("cat <(", ")")])
def test_deep_nesting_is_refused(opener, closer):
    with pytest.raises(TooIntricateError):
        parse(opener * 5000 + "a" + closer * 5000)


def test_a_large_file_can_be_written_with_a_here_document():
    body = "it's (a) `line` & \"\n" * 6000
    assert parse(f"cat <<'EOF'\n{body}EOF") == [Simple(words=["cat"], input=[body], then="\n")]


# In these forms S stands for a script, C for a command and W for a word. None holds a slash, so none names a program.
FORMS = {
    "S": lines(r"""
        C
        C; C
        C⏎C
        C && C
        C | C | C⏎C
        C # it's W⏎C
        ( S )
        { S; }
        ! C
        time C
        if C; then S; fi
        for x in W; do S; done
        case W in p|W) C;; *) S;; esac
        [[ W == W ]] || C
        (( 1 << 2 )) && C
        g() { S; }; g
        v=(W W); C
        C <<E && C⏎W W⏎E⏎C
        C <<'E' <<-F⏎W⏎E⏎⇥W⏎F⏎C
        """),
    "C": ["p", "q W", "p W W", "v=W q W", "p >f W", "2>&1 q W", "p <<<W W", "p\\\nq W", "{p,q} W"],
    "W": [*lines(r"""
        'a b'
        "a W"
        WW
        $'a\'\x62'
        \;
        {a,W}
        $v
        $(S)
        "$(S)"
        `C`
        ${u:-W}
        "${u:-W}"
        ${v#W}
        $((1 + $(C) 0))
        """), *"abé#" * 3],
}  # fmt: skip
NOISE = [*"'\"\\`$(){}[]<>|&;#\n\r\t =!,", "\\\n", "<<E", "\nE\n", "$(", "${", "((", "))", " p ", " do ", "case "]
# Bash calls this function in place of every program. Each call writes a file of its own, since some run in parallel.
STAND_IN = """command_not_found_handle() { printf '%s\\0' "$@" >> "$LOG/$BASHPID"; }; FUNCNEST=4\n"""


def generated(chance, symbol="S", depth=0):
    form = chance.choice(FORMS[symbol]) if depth < 5 else {"W": "a"}.get(symbol, "p")
    return re.sub("[SCW]", lambda found: generated(chance, found[0], depth + 1), form)


def damaged(chance, text):
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(["", chance.choice(NOISE)]) + text[at + chance.randrange(2) :]
    return text


def calls_by_bash(text, folder):
    (log := folder / "log").mkdir(parents=True)
    (work := folder / "work").mkdir()
    subprocess.run(
        [shutil.which("bash"), "--norc", "-c", STAND_IN + text],
        cwd=work,
        env={"PATH": str(folder / "empty"), "HOME": str(work), "LOG": str(log)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=10,
        check=False,
    )
    return [call for file in log.iterdir() if (call := file.read_bytes().decode(errors="replace").split("\0")[:-1])]


def accounts_for(words, call):
    """The words must be the same as far as they are known."""
    for word, passed in zip(words, [*call, None], strict=False):
        if UNKNOWN in word or PIPE_FILE in word or VARIABLE.search(word) or "[" in word or "*" in word:
            return True
        if word != passed:
            return False
    return len(words) == len(call)


def missed(text, folder):
    return [call for call in calls_by_bash(text, folder) if not any(accounts_for(one, call) for one in runs(text))]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("seed", range(4))
def test_every_command_that_bash_runs_is_found(tmp_path, seed):
    chance = random.Random(seed)
    texts = [text for _ in range(200) if not is_unparsed(text := damaged(chance, generated(chance)))]
    assert len(texts) > 30
    for number, text in enumerate(texts):
        assert missed(text, tmp_path / str(number)) == [], text
