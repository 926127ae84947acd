# Stands in for git in the sandbox, under a line that sets `real`. It is no part of the boundary.
#
# Git goes on when it cannot replace a file, and leaves a working tree whose next commit would undo other people's
# changes. So a step that would change a file which the sandbox keeps is refused before it begins.
#
# TURNKEEPER_GUARDED is a pattern for the names of guarded files. The others have a path on each line: the checkouts in
# which files are guarded, the writable folders, and the guarded paths that may be changed all the same.

git() { "$real" -c core.quotePath=false "$@" 2>/dev/null; }
names() { git diff --name-only --no-renames --no-relative "$@"; }
commit() { git rev-parse -q --verify "$1^{commit}" || git rev-parse -q --verify "origin/$1^{commit}"; }
has() { for option; do case $options in *" $option "*) return 0 ;; esac; done; return 1; }

# Sets `options`, `all` to the operands, `last` to the last of them, and `files` to what follows "--".
read_words() {
    options=" $* " all= last= files=
    while [ $# -gt 0 ]; do
        case $1 in
            --) shift && files=$* && return ;;
            -[mXsbBcCF] | --message | --strategy | --strategy-option | --orphan | --create) [ $# -gt 1 ] && shift ;;
            -) last='@{-1}' ;;
            -*) ;;
            *) last=$1 all="$all $1" ;;
        esac
        shift
    done
}

changed_by_a_pull() {
    has --dry-run --depth --unshallow --all && return
    git fetch -q --no-tags $all || return
    if has --rebase -r || { ! has --no-rebase --ff-only && [ "$(git config --default false pull.rebase)" != false ]; }; then
        changed_by_a_rebase FETCH_HEAD
    else
        names HEAD...FETCH_HEAD --
    fi
}

changed_by_a_rebase() {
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
            if has --staged -S; then names --cached -- "$@" $files; else names HEAD -- "$@" $files; fi
            has -u --include-untracked && git ls-files --others --exclude-standard --full-name -- "$@" $files
            ;;
    esac
}

changed_by() {
    verb=$1 && shift && read_words "$@"
    has --abort --continue --skip --quit --help -h && return
    case $verb in
        checkout | switch) [ -z "$files" ] && to=$(commit "$last") && names HEAD "$to" -- ;;
        merge) for word in ${all:-'@{u}'}; do to=$(commit "$word") && names "HEAD...$to" --; done ;;
        rebase) changed_by_a_rebase ${all:-'@{u}'} ;;
        cherry-pick | revert) for word in $all; do git log --no-walk --format= --name-only --no-renames "$word" --; done ;;
        am) [ -n "$all" ] && git apply --numstat $all | cut -f 3 ;;
        pull) changed_by_a_pull ;;
        reset) has --hard --keep --merge && names "${last:-HEAD}" -- ;;
        stash) changed_by_a_stash $all ;;
    esac
}

# From names in the checkout `top`, to the quoted paths that have to be asked for.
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
    while [ $# -gt 0 ]; do
        case $1 in
            -C) cd "$2" 2>/dev/null && shift 2 || return ;;
            -c) [ $# -gt 1 ] && shift 2 || return ;;
            -*) shift ;;
            status | diff | log | show | add | commit | rev-parse | ls-files | config | branch | clone | init) return ;;
            checkout | switch | merge | rebase | cherry-pick | revert | am | pull | reset | stash) break ;;
            *) meaning=$(git config "alias.$1") && shift && set -- $meaning "$@" && break || return ;;
        esac
    done
    [ $# -gt 0 ] && top=$(git rev-parse --show-toplevel) || return
    printf '%s\n' "$TURNKEEPER_CHECKOUTS" | grep -qxF -- "$top" || return
    hooks=$(git config core.hooksPath)
    export top hooks
    changed_by "$@" | to_ask_for
}

[ -n "$TURNKEEPER_GUARDED" ] && paths=$(in_the_way "$@" </dev/null) || paths=
[ -z "$paths" ] && exec "$real" "$@"
echo "The sandbox stopped this git command before it began: it would change files that the sandbox keeps read-only." >&2
echo "Run it again with paths=[$paths], which a person is asked to approve." >&2
exit 1
