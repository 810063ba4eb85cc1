#!/bin/bash
# Tests `ferry replay` on texts as people save them. Takes the command and a trace.
set -u
# In a cross build, meson names the emulator.
ferry=(${MESON_EXE_WRAPPER:+"$MESON_EXE_WRAPPER"} "$(realpath "$1")")
trace=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
failures=0

# expect STATUS PATTERN ARGUMENT...
expect() {
    local output status
    output=$("${ferry[@]}" replay "${@:3}" 2>&1)
    status=$?
    if [[ $status != "$1" || ! $output =~ $2 ]]; then
        echo "line ${BASH_LINENO[*]}: expected $1 and '$2', got $status and: $output"
        failures=$((failures + 1))
    fi
}

beladys=(1 2 3 4 1 2 5 1 2 3 4 5)
as() {
    # shellcheck disable=SC2059
    printf -- "$1" "${beladys[@]}"
}
reads() {
    expect 0 "^${note:-}misses=10 accesses=12 prefetched=0 bytes_to_device=655360 bytes_to_host=0$" \
        --evict lru --frames 3 "${1:--}"
}
rejects() {
    expect 1 "$2" --frames 3 - < <(printf '%b' "$1")
}

as '%s\n' >plain
reads plain
reads <plain
for format in '%s\r\n' '%s\r' '\n%s\n \n' ' \t%s \n' '"%s"\n' '%s,,\n' '%s;\n' '%s.0\n' '+%s\n' \
    '00%s\n' '0x%sA\n' '%s # why\n' '\xef\xbb\xbf%s\n' '%s\xc2\xa0\n' '1844674407370955161%s\n' \
    '%s000000000000000007\n' '%-400s\n'; do
    reads < <(as "$format")
done
reads < <(head -c -1 plain)
note=".*took 3 lines for a header, up to '-----'." \
    reads < <(printf 'Run 7 of 9\n\n"block"\n-----\n' && cat plain && printf '# end\n\x1a')
if [[ ${MESON_EXE_WRAPPER-} ]]; then
    echo "skipped: UTF-16 and UTF-32, for which a cross compiler's libc has no converters"
else
    for encoding in UTF-16 UTF-16LE UTF-16BE UTF-32; do
        (echo 'n° de bloc' && as '%s\r\n') | iconv -f UTF-8 -t "$encoding" >wide
        note=".*'n° de bloc'." reads wide
        note='.*' reads < <(cat wide)
    done
    rejects '\xff\xfe1\x00\n' 'middle of a character'
fi

rejects '' 'standard input has no block numbers'
rejects 'block\n' 'has no block numbers'
rejects '1\r\n\r\nabc\r\n' "line 3 is 'abc': expected one block number"
rejects '1\n#REF!\n' 'line 2'
for missing in '#REF!' '#N/A' NaN '"nan"' -inf 'NA,' '<NA>' null None; do
    rejects "$missing\n1\n" 'line 1 .* expected one block number'
done
note=".*up to 'name'." reads < <(echo name && cat plain)
rejects '-1\n2\n' 'line 1 .* negative'
rejects '12x\n2\n' "line 1 is '12x'"
rejects '18446744073709551616\n' '64 bits'
rejects '1\n2 3\n' 'line 2 .* no other column'
rejects '1,234\n' 'thousands'
rejects '1.000\n' 'thousands'
rejects '4.29E+07\n' 'whole number in full'
rejects "1$(printf '%400s' 2)\n" 'line 1'
rejects '123\x00\n' 'not text'
expect 1 compressed --frames 3 - < <(gzip <plain)
expect 1 'cannot open absent' --frames 3 absent
expect 1 'cannot open \?\[2J' --frames 3 $'\e[2J'
expect 1 'cannot read \.: Is a directory' --frames 3 .
TMPDIR=absent expect 1 'temporary file in absent' --evict belady --frames 3 plain
TMPDIR=absent reads plain
# With no room for a text's numbers, it is parsed each time, and a bad line is still named.
seq 5000 >long
cat long - <<<x >damaged
trap '' XFSZ
ferry=(prlimit --fsize=0 "${ferry[@]}")
expect 0 '^misses=5000 accesses=5000 ' --frames 3 long
expect 1 "line 5001 is 'x'" --frames 3 damaged
ferry=("${ferry[@]:2}")

expect 2 'needs --frames' plain
expect 2 "--frames is '0'" --frames 0 plain
expect 2 "--frames is '1e3'" --frames 1e3 plain
expect 2 '--frames needs a value' plain --frames
expect 2 "unknown option '--fast'" plain --fast
expect 2 'one file' --frames 3 plain plain
expect 2 'sieve.*belady' --evict seive --frames 3 plain
expect 2 'small must be' --evict s3fifo:small=0 --frames 3 plain
expect 2 'power of two' --block-size 3M --frames 3 plain

expect 0 '^misses=7 ' --evict belady --frames 3 plain
expect 0 '^misses=6 .* bytes_to_device=12582912 ' plain --evict belady --frames 4 --block-size 2M
expect 0 'belady +7 +1.000.*lru +10 +1.429.*fifo +9 .*reuse-distance.*clock:chances=2 +10 ' \
    --compare --evict clock:chances=2 --frames 3 plain
# A long name gets a line of its own, and its figures stay in their columns.
expect 0 $'\nlru {26}10 .*\nclock:chances=2\\.00000\n {29}10 ' \
    --compare --evict clock:chances=2.00000 --frames 3 plain

# The tree prefetcher finds neighbours, in aligned ranges, only where the numbers have them.
far=$((1 << 60))
expect 0 '^misses=6 accesses=32 prefetched=26 ' --prefetch tree --frames 99 - \
    < <(seq "$far" $((far + 31)))
expect 0 '^misses=32 accesses=32 prefetched=0 ' --prefetch tree --frames 99 - \
    < <(seq "$far" 1000 $((far + 31000)))
expect 0 '^misses=32 accesses=32 prefetched=0 ' --frames 99 - < <(seq 0 31)

# Each row of a table reads the text's numbers back from the start.
expect 0 'belady +3001 .*lru +5000 ' --compare --frames 1999 - < <(seq 2500 && seq 2500)

expect 0 '^misses=[1-9]' "$trace"
expect 0 'cut short.*misses=[1-9]' --evict belady - < <(head -c -40 "$trace")
expect 2 'recorded with blocks of' --block-size 1M "$trace"

# A trace of 2^29 frames, with one miss in one allocation. Takes the four bytes of its count.
declaring() {
    printf '\x89Ferry\r\n\1\0\0\0\xa8\0\0\0\0\0\1\0\0\0\0\x20\0\0\0\x20' && head -c 148 /dev/zero
    printf '\2\0\0\0\0\0\0\0%b' "$1" && head -c 20 /dev/zero
    printf '\x0a' && head -c 31 /dev/zero
    printf '\xff' && head -c 23 /dev/zero
}
# These come last, because the limit stays.
ulimit -v $((1 << 20))
if "${ferry[@]}" --version &>/dev/null; then
    expect 1 'too large to replay: its 536870912 blocks need 40 GiB, and ulimit -v allows 1 GiB$' - \
        < <(declaring '\0\0\0\x20')
    expect 0 '^misses=1 accesses=1 ' - < <(declaring '\0\0\x10\0')
    expect 0 '^misses=5 accesses=12 ' --frames $((1 << 29)) plain
    expect 1 'too large to replay: its 16500000 blocks' --prefetch tree --frames 3 - \
        < <(seq 64 64 32000000)
else
    echo "skipped: the limit on memory, under which a sanitizer or an emulator cannot start"
fi

exit $((failures > 0))
