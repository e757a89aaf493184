# Runs a command such as `make test`, and narrows each call that it makes of the tool.
through() {
    shims=$(mktemp -d) || exec "$@"
    cat >"$shims/$tool" <<'END'
#!/bin/sh
PATH=$(printf %s "$PATH" | tr : '\n' | grep -vxF "${0%/*}" | paste -s -d : -)
exec sh "$NARROW_SCRIPT" "${0##*/}" "$NARROW_JOB" "${0##*/}" "$@"
END
    chmod +x "$shims/$tool"
    export NARROW_SCRIPT="$0" NARROW_JOB="$job" PATH="$shims:$PATH"
    exec "$@"
}
