# Turborepo and Nx still build whatever the remaining tasks depend on.
narrow_turbo() {
    case "$1 $* " in "npm "*" -- "*) ;; "npm "*) set -- "$@" -- ;; esac
    for folder in $(spared_with package.json); do set -- "$@" "--filter=!./$folder"; done
    exec "$@"
}

narrow_nx() {
    case "$1 $* " in "npm "*" -- "*) ;; "npm "*) set -- "$@" -- ;; esac
    excluded=$(spared_with package.json | sed 's/^/directory:/' | paste -s -d , -)
    exec "$@" ${excluded:+"--exclude=$excluded"}
}
