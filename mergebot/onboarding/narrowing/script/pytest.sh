narrow_pytest() {
    case $top in *[][*?]*) exec "$@" ;; esac
    for folder in $spared; do set -- "$@" "--ignore=$top/$folder" "--ignore-glob=$top/$folder/*"; done
    "$@"
    status=$?
    [ $status -ne 5 ] || nothing_left # it found no test
    exit $status
}
