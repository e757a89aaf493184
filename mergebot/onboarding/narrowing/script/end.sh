top=$(cd "${GITHUB_WORKSPACE:-.}" && pwd -P) && spared=$(spared_folders)
[ -n "$spared" ] || exec "$@"
"narrow_$tool" "$@"
