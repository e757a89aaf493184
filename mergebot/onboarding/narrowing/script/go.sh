narrow_go() {
    [ "$1" = go ] || through "$@"
    [ "$2" = test ] || exec "$@"
    # Find the packages, which stand together, and the flags that decide what a pattern such as ./... means.
    tags='' flags='' patterns='' places='' before='' at=0
    for word; do
        at=$((at + 1))
        case $word in
            -c | -o | -o=* | -C | -C=* | -args | -mod | -modfile* | -overlay* | *.go) exec "$@" ;;
            -tags=* | --tags=*) tags=$word ;;
            -race | -msan | -asan | -mod=*) flags="$flags $word" ;;
            -*) ;;
            *)
                case $before in
                    '' | go) ;;
                    -tags | --tags) tags=-tags=$word ;;
                    -*=* | -race | -v | -short | -cover | -json | -failfast | -trimpath | [!-]*)
                        case $word in '' | *[[:space:]]*) exec "$@" ;; esac
                        patterns="$patterns $word" places="$places $at "
                        ;;
                    *) case $word in .* | */...) exec "$@" ;; esac ;; # a flag's value, or is it?
                esac
                ;;
        esac
        before=$word
    done
    [ -n "$patterns" ] || exec "$@"
    all=$(go list -e -find $flags ${tags:+"$tags"} -f '{{.ImportPath}} {{.Dir}}' $patterns) || exec "$@"
    [ -n "$all" ] || exec "$@"
    left=$(say "$all" | while read -r name dir; do is_spared "$dir" || say "$name"; done)
    case $* in *coverprofile*) left=${left:-${all%% *}} ;; esac # a later command may expect the file
    [ -n "$left" ] || nothing_left
    at=0
    for word; do
        shift
        at=$((at + 1))
        case $places in *" $at "*) set -- "$@" $left && left='' ;; *) set -- "$@" "$word" ;; esac
    done
    exec "$@"
}
