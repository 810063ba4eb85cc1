# shellcheck shell=bash
# What `ferry view` accepts and refuses. Part of tests/viewer/run.

good=${root:?}/tests/trace/version-1.trace

# leaves_nothing MESSAGE ARGUMENT...: it refuses, and writes no page.
leaves_nothing() {
    rm -f out.html
    refuses "$1" "$FERRY" view "${@:2}" && [[ ! -e out.html ]]
}

keeps_the_old_page() {
    echo old >out.html
    refuses "is damaged" "$FERRY" view damaged -o out.html && [[ $(<out.html) == old ]]
}

keeps_the_trace() {
    cp "$good" copy
    refuses "would overwrite the trace" "$FERRY" view "$good" -o copy && cmp "$good" copy
}

removes_half_a_page() {
    ulimit -f 8
    leaves_nothing "cannot write out.html: File too large" "$good" -o out.html
}

empties_half_a_page_behind_a_link() {
    ln -sf target.html link.html
    ulimit -f 8
    refuses "cannot write link.html" "$FERRY" view "$good" -o link.html &&
        [[ -L link.html && ! -s target.html ]]
}

reads_a_pipe() {
    head -c 4000 "$good" | bounded 300 "$FERRY" view - --output=out.html 2>errors &&
        grep -F "standard input is cut short" errors && grep -qF '"weights"' out.html
}

: >empty
echo "no trace" >$'text\e[2J'
head -c 100 "$good" >header
{ head -c 168 "$good" && printf '\0\0\0\0\0\0\0\0\12\0\0\0\377\377\377\377%16s' ''; } >damaged

check "view --help" prints "usage: ferry view .*" "$FERRY" view --help
check "no trace" leaves_nothing "no trace to view" -o out.html
check "no output" leaves_nothing "-o must name the page" "$good"
check "-o without a name" leaves_nothing "-o needs the name" "$good" -o
check "an unknown option" leaves_nothing "unknown option '--big'" --big "$good" -o out.html
check "three traces" leaves_nothing "'c' is a third" a b c -o out.html
check "a missing file" leaves_nothing "cannot open none: No such file" none -o out.html
check "a directory" leaves_nothing "Is a directory" . -o out.html
check "an empty file" leaves_nothing "empty is empty" empty -o out.html
check "another file, second" leaves_nothing "text?[2J is not a Ferry trace" "$good" text* -o out.html
check "half a header" leaves_nothing "cut short inside its header" header -o out.html
check "a damaged trace keeps the old page" keeps_the_old_page
check "a trace is never overwritten" keeps_the_trace
check "a missing directory" leaves_nothing "cannot create none/out.html" "$good" -o none/out.html
check "a failed write leaves no half page" removes_half_a_page
check "nor does it behind a link" empties_half_a_page_behind_a_link
check "a cut trace, from a pipe" reads_a_pipe
