# Wraps git in the sandbox. A line that sets `real` is prepended. This script is not part of the security boundary.
#
# Git carries on when it cannot replace a file, and leaves a working tree whose next commit would undo other people's
# changes. So an operation that would change a read-only or guarded file is refused before it begins.
#
# TURNKEEPER_GUARDED is a pattern for the names of guarded files. Three more variables list one path a line: the
# checkouts to check (_CHECKOUTS), the writable folders (_WRITABLE), and the guarded paths that may change (_LIFTED).

line='
'
git() { "$real" -c core.quotePath=false "$@" 2>/dev/null; }
names() { git diff --name-only --no-renames --no-relative "$@"; }
commit() { git rev-parse -q --verify "$1^{commit}" || git rev-parse -q --verify "origin/$1^{commit}"; }
has() { for option; do case $options in *" $option "*) return 0 ;; esac; done; return 1; }
goes_on() {
    has --abort --continue --skip --quit --edit-todo --resolved --retry --help -h && return
    case $verb$options in am*" -r "* | am*" --allow-empty "* | *" --show-current-patch"*) ;; *) return 1 ;; esac
}
is_set() { [ "$(git config --default false "$1")" != false ]; }

# Sets `options`, `all` (the operands, one a line), `files` (what follows "--") and `source` (the last option value).
read_words() {
    options=" $* " all= files= source=
    case $verb in # the letters that take a value
        checkout | switch) valued=bBcC ;;
        merge) valued=mXsF ;;
        rebase | pull | restore) valued=Xsx ;;
        cherry-pick | revert | stash) valued=mX ;;
        *) valued=_ ;;
    esac
    while [ $# -gt 0 ]; do
        case $1 in
            --) shift && files=$(printf '%s\n' "$@") && return ;;
            --source=* | --mainline=*) options="$options${1%%=*} " && source=${1#*=} ;;
            --message | --strategy | --strategy-option | --orphan | --create | --force-create | --conflict | \
                --mainline | --source | --whitespace | --directory | --exclude | --include)
                [ $# -gt 1 ] && shift && source=$1
                ;;
            --*) ;;
            -) all="$all@{-1}$line" ;;
            -*)
                letters=${1#-}
                while [ -n "$letters" ]; do
                    letter=${letters%"${letters#?}"} && letters=${letters#?} && options="$options-$letter "
                    case $valued in *"$letter"*)
                        [ -z "$letters" ] && [ $# -gt 1 ] && shift && letters=$1
                        source=$letters && letters=
                        ;;
                    esac
                done
                ;;
            *) all="$all$1$line" ;;
        esac
        shift
    done
}

changed_by_an_autostash() {
    if has --autostash || { ! has --no-autostash && is_set "$1.autoStash"; }; then names HEAD --; fi
}

changed_by_a_checkout() {
    if [ $# -gt 0 ] && to=$(commit "$1"); then shift; else to=; fi
    if [ -n "$*$files" ]; then
        names --diff-filter=a $to -- "$@" $files
    elif [ -n "$to" ]; then
        names HEAD "$to" --
    fi
}

changed_by_a_merge() {
    for word; do
        to=$(commit "$word") && ! git merge-base --is-ancestor "$to" HEAD || continue
        changed_by_an_autostash merge
        has '-s ours' '--strategy ours' --strategy=ours || { names "HEAD...$to" -- && names HEAD "$to" --; } | sort | uniq -d
    done
}

changed_by_a_pull() {
    has --dry-run --depth --unshallow && return
    git fetch -q --no-tags $all && [ "$(commit FETCH_HEAD)" != "$(commit HEAD)" ] || return
    if has --rebase -r || { ! has --no-rebase --ff-only && is_set pull.rebase; }; then
        changed_by_a_rebase FETCH_HEAD
    else
        changed_by_a_merge FETCH_HEAD
    fi
}

changed_by_a_rebase() {
    changed_by_an_autostash rebase
    for word; do
        to=$(commit "$word") || continue
        if has -i --interactive -f --onto || ! git merge-base --is-ancestor "$to" HEAD; then names HEAD "$to" --; fi
    done
}

changed_by_a_stash() {
    case $1 in
        pop | apply)
            case $2 in '') stash='stash@{0}' ;; [0-9]*) stash="stash@{$2}" ;; *) stash=$2 ;; esac
            names "$stash^" "$stash" --
            git ls-tree -r --full-tree --name-only "$stash^3"
            ;;
        '' | push | save)
            [ "$1" = push ] && shift || set --
            [ -n "$*$files" ] || set -- :/
            if has --staged -S; then names --cached -- "$@" $files; else names HEAD -- "$@" $files; fi
            has -u --include-untracked && git ls-files --others --exclude-standard --full-name -- "$@" $files
            ;;
    esac
}

changed_by() {
    verb=$1 && shift && read_words "$@"
    IFS=$line
    goes_on && return
    case $verb in
        checkout | switch) changed_by_a_checkout $all ;;
        restore) [ -n "$all$files" ] && { has -W --worktree || ! has -S --staged; } && names $source -- $all $files ;;
        merge) changed_by_a_merge ${all:-'@{u}'} ;;
        rebase) changed_by_a_rebase ${all:-'@{u}'} ;;
        cherry-pick | revert)
            for word in $all; do
                if has -m --mainline; then names "$word^$source" "$word" --; fi
                git log --no-walk --format= --name-only --no-renames "$word" --
            done
            ;;
        am) cat -- ${all:-$patches} 2>/dev/null | git -C "$top" apply --numstat | cut -f 3 ;;
        pull) changed_by_a_pull ;;
        reset) has --hard --keep --merge && names ${all:-HEAD} -- ;;
        stash) changed_by_a_stash $all ;;
    esac
}

# Reads file names relative to the checkout `top`, and prints the quoted paths that need approval.
to_ask_for() {
    awk '
        function is_under(path, list,    folders, at) {
            for (at = split(list, folders, "\n"); at > 0; at--)
                if (folders[at] == "/" || index(path "/", folders[at] "/") == 1) return 1
        }
        {
            path = ENVIRON["top"] "/" $0
            if (is_under(path, ENVIRON["TURNKEEPER_LIFTED"])) next
            if (match($0, ENVIRON["TURNKEEPER_GUARDED"])) wanted = ENVIRON["top"] "/" substr($0, 1, RLENGTH)
            else if (ENVIRON["hooks"] != "" && is_under($0, ENVIRON["hooks"])) wanted = ENVIRON["top"] "/" ENVIRON["hooks"]
            else if (!is_under(path, ENVIRON["TURNKEEPER_WRITABLE"])) wanted = ENVIRON["top"]
            else next
            sub("/$", "", wanted)
            if (!seen[wanted]++) printf "%s\"%s\"", (count++ ? "," : ""), wanted
        }'
}

in_the_way() {
    set -f
    settings=$GIT_CONFIG_PARAMETERS
    while [ $# -gt 0 ]; do
        case $1 in
            -C) cd "$2" 2>/dev/null && shift 2 || return ;;
            -c) [ $# -gt 1 ] && settings=$settings$(git rev-parse --sq-quote "$2") && shift 2 || return ;;
            -*) shift ;;
            status | diff | log | show | add | commit | rev-parse | ls-files | config | branch | clone | init) return ;;
            checkout | switch | restore | merge | rebase | cherry-pick | revert | am | pull | reset | stash) break ;;
            *) meaning=$(git config "alias.$1") && shift && set -- $meaning "$@" && break || return ;;
        esac
    done
    [ $# -gt 0 ] && top=$(git rev-parse --show-toplevel) || return
    printf '%s\n' "$TURNKEEPER_CHECKOUTS" | grep -qxF -- "$top" || return
    hooks=$(git config core.hooksPath)
    export top hooks GIT_CONFIG_PARAMETERS="${settings# }"
    changed_by "$@" | to_ask_for
}

reads_patches() {
    while case $1 in -[Cc]) [ $# -gt 1 ] ;; *) false ;; esac do shift 2; done
    [ "$1" = am ] && verb=am && shift || return
    read_words "$@"
    [ -z "$all$files" ] && ! goes_on
}

# Patches on standard input have to be read twice.
patches=
if reads_patches "$@" && patches=$(mktemp); then
    cat >"$patches" && exec <"$patches" || exit
fi
[ -n "$TURNKEEPER_GUARDED" ] && paths=$(in_the_way "$@" </dev/null) || paths=
[ -n "$patches" ] && rm -f "$patches"
[ -z "$paths" ] && exec "$real" "$@"
echo "The sandbox stopped this git command before it began: it would change files that the sandbox keeps read-only." >&2
echo "Run it again with paths=[$paths], which a person is asked to approve." >&2
exit 1
