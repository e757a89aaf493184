#!/bin/sh
# Runs a test command on a mergebot build, without the tests of the packages that the build does not need.
# `mergebot init` wrote this file. Usage: sh mergebot-narrow TOOL JOB COMMAND...
#
# The build's commit message lists the folders that JOB, an entry of .github/mergebot.yml, may spare.
# Whatever it does not list is tested. So with no plan, or a damaged one, COMMAND runs as it is.
set -f
tool=$1 job=$2
shift 2

spared_folders() {
    case $GITHUB_REF in refs/heads/mergebot/*) ;; *) return ;; esac
    message=$(git -c safe.directory='*' -C "$top" cat-file commit HEAD | sed '1,/^$/d')
    say "$message" | sed -n 1p | grep -qxF "mergebot build ${GITHUB_REF##*/}" || return
    say "$message" | grep -q '^Mergebot-Job: ' || return
    say "$message" | grep -E '^Mergebot-(Job|Package):' | grep -Eqv '^[^ ]+ "([^"\\]|\\.)*"$' && return
    # Only plain paths pass, so the list can be split at its spaces.
    say "$message" | LC_ALL=C grep -E '^Mergebot-Spare:( "[A-Za-z0-9_.@][A-Za-z0-9_.@/-]*")+ for ' |
        grep -F " \"$job\"" | sed 's/^[^ ]* //; s/" for ".*//' | tr -d '"' | paste -s -d ' ' -
}

say() { printf '%s\n' "$@"; }

# Whether an absolute path is in a spared folder.
is_spared() {
    for folder in $spared; do
        case $1/ in "$top/$folder"/*) return 0 ;; esac
    done
    return 1
}

# The spared folders that hold a file of this name, as paths from the current folder.
spared_with() {
    here=$(pwd -P)
    for folder in $spared; do
        case $top/$folder in "$here"/*) folder=$top/$folder ;; *) continue ;; esac
        if [ -f "$folder/$1" ]; then say "${folder#"$here"/}"; fi
    done
}

nothing_left() {
    say "mergebot: the build needs none of these tests." >&2
    exit 0
}
