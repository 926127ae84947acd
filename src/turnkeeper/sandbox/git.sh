#!/bin/sh
# Stands in for git in the sandbox. It is no part of the boundary.
#
# Git goes on when it cannot replace a file, and leaves a working tree whose next commit would undo other people's
# changes. So a step that would change a guarded file is refused before it begins.
#
# TURNKEEPER_GIT is the real one. TURNKEEPER_GUARDED is a pattern for the names of guarded files, TURNKEEPER_CHECKOUTS
# lists the checkouts in which they are guarded, and TURNKEEPER_LIFTED the paths that may be changed all the same.

git() { "$TURNKEEPER_GIT" "$@" 2>/dev/null; }
names() { git diff --name-only --no-renames --no-relative "$@" --; }
commit() { git rev-parse -q --verify "$1^{commit}" || git rev-parse -q --verify "origin/$1^{commit}"; }

changed_by() {
    verb=$1 && shift
    options=" $* " last= all=
    case $options in *" --abort "* | *" --continue "* | *" --skip "* | *" --quit "* | *" -- "*) return ;; esac
    for word; do
        case $word in -) last='@{-1}' ;; -*) ;; *) last=$word all="$all $word" ;; esac
    done
    case $verb in
        checkout | switch) to=$(commit "$last") && names HEAD "$to" ;;
        merge) to=$(commit "${last:-@{u\}}") && names "HEAD...$to" ;;
        rebase) for word in ${all:-'@{u}'}; do to=$(commit "$word") && names HEAD "$to"; done ;;
        cherry-pick | revert) for word in $all; do git log --no-walk --format= --name-only --no-renames "$word" --; done ;;
        pull) git fetch -q $all && case $options in *" --rebase"* | *" -r "*) names HEAD FETCH_HEAD ;; *) names HEAD...FETCH_HEAD ;; esac ;;
        reset) case $options in *" --hard "* | *" --keep "* | *" --merge "*) names "${last:-HEAD}" ;; esac ;;
        stash) case $1 in pop | apply) names 'stash@{0}^' 'stash@{0}' ;; '' | -* | push | save) names HEAD ;; esac ;;
    esac
}

in_the_way() {
    while [ $# -gt 0 ]; do
        case $1 in
            -C) cd "$2" 2>/dev/null && shift 2 || return ;;
            -c) [ $# -gt 1 ] && shift 2 || return ;;
            -*) shift ;;
            checkout | switch | merge | rebase | cherry-pick | revert | pull | reset | stash) break ;;
            *) return ;;
        esac
    done
    [ $# -gt 0 ] && top=$(git rev-parse --show-toplevel) || return
    printf '%s\n' "$TURNKEEPER_CHECKOUTS" | grep -qxF -- "$top" || return
    hooks=$(git config core.hooksPath)
    set -f
    changed_by "$@" | grep -oE -e "$TURNKEEPER_GUARDED" ${hooks:+-e "^$hooks/"} | sort -u | while read -r name; do
        printf '%s\n' "$TURNKEEPER_LIFTED" | grep -qxF -- "$top/${name%/}" || printf '"%s",' "$top/${name%/}"
    done
}

paths=$(in_the_way "$@" </dev/null)
[ -z "$paths" ] && exec "$TURNKEEPER_GIT" "$@"
echo "The sandbox stopped this git command before it began: it would change files that programs outside the sandbox run." >&2
echo "Run it again with paths=[${paths%,}], which a person is asked to approve." >&2
exit 1
