#!/bin/sh
# Verifies one step, and leaves its report in $RUNNER_TEMP/mergebot-verify. The exit status is that of `mergebot verify`.
set -eu

fail() {
    printf '::error title=mergebot verify::%s\n' "$1"
    exit 2
}

report="$RUNNER_TEMP/mergebot-verify"
rm -rf "$report"

mergebot=${VERIFY_MERGEBOT:-}
if [ -z "$mergebot" ]; then
    # -I keeps Python from importing anything of the checkout's, which is the very code that is being judged.
    tools="$RUNNER_TEMP/mergebot-tools"
    python3 -I -m venv "$tools"
    install() {
        "$tools/bin/python" -I -m pip install --quiet --no-compile "$@" ||
            fail "mergebot could not be installed. It needs Python 3.11 or later as python3."
    }
    here=$(dirname "$0")
    install --requirement "$here/requirements.txt"
    install --no-deps "$here/../.."
    mergebot="$tools/bin/mergebot"
fi

cd "${VERIFY_PATH:-.}"
step=${VERIFY_STEP:-}
if [ -z "$step" ]; then
    step=$("$mergebot" plan --step) || fail "This is not a build that verifies a step. Name one in the input 'step'."
fi
case "$step" in
    -*) fail "A step whose name starts with a dash cannot be verified. Rename it." ;;
esac

exec "$mergebot" verify "$step" --report "$report"
