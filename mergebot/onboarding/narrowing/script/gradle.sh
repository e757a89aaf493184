# Every project is built as usual, and the test tasks of the spared ones are switched off.
narrow_gradle() {
    folder=$(mktemp -d) || exec "$@"
    cat >"$folder/narrow.gradle" <<'END'
def top = System.getenv('NARROW_TOP')
def spared = System.getenv('NARROW_SPARED').split(' ').collect { new File(top, it).canonicalFile }
beforeProject { project ->
    if (project.projectDir.canonicalFile in spared) {
        project.tasks.withType(AbstractTestTask).configureEach { enabled = false }
    }
}
END
    export NARROW_TOP="$top" NARROW_SPARED="$spared"
    exec "$@" --init-script "$folder/narrow.gradle"
}
