# For npm, pnpm and Yarn. A root script such as "test": "pnpm -r test" is run in place of its name.
narrow_workspaces() {
    script=$(node -p '
        const { scripts = {} } = require("./package.json"), words = process.argv.slice(1)
        const name = words.length === 2 ? words[1] : words.length === 3 && words[1] === "run" ? words[2] : ""
        const text = scripts[`pre${name}`] || scripts[`post${name}`] ? "" : scripts[name] || ""
        ;/^(npm|pnpm|yarn) [\w :=@./-]+$/.test(text) ? text : ""' -- "$@")
    if [ -n "$script" ]; then
        export npm_lifecycle_event="${3:-$2}" # by this, Yarn does not run the root's script again
        set -- $script
    fi
    case " $* " in
        " pnpm"*" -r "* | " pnpm"*" --recursive "* | " pnpm"*" --filter"*)
            shift
            case "$* $(pnpm config get include-workspace-root)" in
                *--filter* | *workspace-root* | *" true") ;;
                *) set -- '--filter=!{.}' "$@" ;; # any filter would bring in the root
            esac
            for folder in $(spared_with package.json); do set -- "--filter=!{$folder}" "$@"; done
            exec pnpm --if-present "$@"
            ;;
        " npm"*" --workspaces "* | " npm"*" -ws "*)
            all=$(npm exec --workspaces -c 'pwd -P') || exec "$@"
            shift
            left=''
            while read -r dir; do
                is_spared "$dir" || { left=yes && set -- "--workspace=$dir" "$@"; }
            done <<END
$all
END
            [ -n "$left" ] || nothing_left
            exec npm "$@"
            ;;
        " yarn workspaces foreach "*)
            shift 3
            for folder in $(spared_with package.json); do set -- "--exclude=$folder" "$@"; done
            exec yarn workspaces foreach "$@"
            ;;
        " yarn workspaces run "*)
            all=$(yarn --silent workspaces info | sed -n 's/^ *"location": "\(.*\)",$/\1/p' | grep .) || exec "$@"
            shift 2
            while read -r dir <&3; do
                is_spared "$(pwd -P)/$dir" || yarn --cwd "$dir" "$@" || exit
            done 3<<END
$all
END
            ;;
        *) exec "$@" ;;
    esac
}
