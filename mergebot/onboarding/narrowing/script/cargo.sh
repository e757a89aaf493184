# Cargo unifies features over the crates that it builds. So spared crates are excluded only if that changes no feature.
# Otherwise they are built, and a runner passes over their test programs.
narrow_cargo() {
    [ "$1" = cargo ] || through "$@"
    case "$2 $3" in "test "* | +*" test") ;; *) exec "$@" ;; esac
    excluded=$(for folder in $(spared_with Cargo.toml); do
        sed -n '/^\[package\]/,/^\[/s/^name *= *"\([A-Za-z0-9_-]*\)".*/--exclude=\1/p' "$folder/Cargo.toml"
    done)
    case " $* " in *" --workspace "* | *" --all "*) ;; *) excluded='' ;; esac
    switches=''
    for word; do
        case $word in
            --) break ;;
            --all-features | --no-default-features) switches="$switches $word" ;;
            cargo | test | --workspace | --all | --all-targets | --locked | --release | --verbose | --no-fail-fast) ;;
            *) excluded='' ;;
        esac
    done
    if [ -n "$excluded" ]; then
        all=$(features) && some=$(features $excluded) && ! say "$some" | grep -qvxF "$all" || excluded=''
    fi
    export NARROW_SCRIPT="$0" NARROW_JOB="$job"
    runner='["sh", "-c", "exec sh \"$NARROW_SCRIPT\" crate \"$NARROW_JOB\" \"$@\"", "runner"]'
    for word; do
        shift
        set -- "$@" "$word"
        if [ "$word" = test ] && [ -n "$runner" ]; then
            set -- "$@" $excluded --config "target.'cfg(all())'.runner=$runner"
            runner=''
        fi
    done
    exec "$@"
}

features() {
    cargo tree --quiet --workspace --prefix none --format '{p} {f}' $switches "$@" | sed 's/ (\*)$//' | sort -u | grep .
}

narrow_crate() {
    if is_spared "$(pwd -P)"; then nothing_left; fi
    exec "$@"
}
