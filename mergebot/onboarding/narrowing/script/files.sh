# Vitest and Jest take paths. These are the fewest that cover all but the spared folders.
unspared_paths() (
    set +f
    for path in "$1"/* "$1"/.[!.]*; do
        case $path in */node_modules | */.git) continue ;; esac
        if [ ! -e "$path" ] || is_spared "$path"; then continue; fi
        case " $spared" in
            *" ${path#"$top"/}/"*) unspared_paths "$path" ;;
            *) if [ -d "$path" ]; then say "$path/"; else say "$path"; fi ;;
        esac
    done
)

narrow_vitest() {
    paths=$(unspared_paths "$top")
    [ "$tool" = vitest ] || paths=$(say "$paths" | sed 's/[][\.^$*+?(){}|]/\\&/g') # Jest takes regular expressions
    case "$1 $* " in "npm "*" -- "*) ;; "npm "*) set -- "$@" -- ;; esac
    IFS='
'
    exec "$@" --passWithNoTests=true $paths
}

narrow_jest() { narrow_vitest "$@"; }
