# Every module is built as usual. Surefire and Failsafe leave out the test classes that only spared modules have.
narrow_maven() {
    list=$(mktemp) || exec "$@"
    git -c safe.directory='*' -C "$top" ls-files '*.java' '*.kt' '*.groovy' '*.scala' | SPARED=$spared awk '
        BEGIN { count = split(ENVIRON["SPARED"], folders, " ") }
        {
            sub(/\.[a-z]+$/, ""); name = $0; sub(/.*\//, "", name)
            for (i = 1; i <= count && index($0, folders[i] "/") != 1; i++);
            if (i > count) needed[name]
            else if (sub(/.*\/src\/test\/(java|kotlin|groovy|scala)\//, "") && /^[A-Za-z0-9_\/]+$/) spare[$0] = name
        }
        END { for (path in spare) if (!(spare[path] in needed)) print "%regex[" path "([$].*)?[.]class]" }' >"$list"
    [ -s "$list" ] || exec "$@"
    exec "$@" "-Dsurefire.excludesFile=$list" "-Dfailsafe.excludesFile=$list"
}
