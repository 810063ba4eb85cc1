#!/bin/sh
# bench/table takes parameters and plug-ins. Takes the program's path, and the plug-ins' directory.
set -eu
program=$(realpath "$1")
cd "$2"
export FERRY_BACKEND=emulated FERRY_BUDGET=4M FERRY_ARENA=4G

# In a cross build, meson names the emulator.
table() {
    ${MESON_EXE_WRAPPER:+"$MESON_EXE_WRAPPER"} "$program" --workloads cyclic-read --multiples 1.5 "$@"
}

fail() {
    printf '%s, in:\n%s\n' "$1" "$output"
    exit 1
}

# The first figure in a policy's row.
cell() {
    printf '%s\n' "$output" | grep -F "| \`$1\` |" | cut -d ' ' -f 4
}

# A busy machine may have a run stopped.
output=$(table --samples 3 --policies evict=clock:chances=2,prefetch=./stride.so,prefetch=./stride.so:depth=8)
for policy in evict=clock:chances=2 prefetch=./stride.so prefetch=./stride.so:depth=8; do
    cell $policy | grep -qxE '[0-9]+\.[0-9]+|stopped' || fail "$policy has no speed"
done

# Misses do not depend on timing, so they show that each row has the policy that it names.
output=$(table --replay --policies evict=cyclic:window=8,evict=cyclic:window=48,evict=./nonsense-evict.so)
figures=$(for policy in default cyclic:window=8 cyclic:window=48 ./nonsense-evict.so; do
    cell $policy
done | sort -u | wc -l)
[ "$figures" -eq 4 ] || fail "the four policies do not all differ"

output=$(table --replay --policies prefetch=none 2>&1) && fail "a prefetcher was replayed"
printf '%s\n' "$output" | grep -qF "prefetch=none is not one" || fail "the refusal names no cause"

refuses() {
    status=0
    output=$(table --policies "$1" 2>&1) || status=$?
    [ $status = 2 ] || fail "$1 gave the status $status"
    printf '%s\n' "$output" | grep -qF "$2" || fail "$1 did not give '$2'"
}

refuses evict=clock:chances=99 "chances must be a number from 1 to 15"
refuses evict=./none.so "cannot open the plug-in"
refuses evict=./stride.so "is for prefetch, not eviction"
refuses ./stride.so "does not start with a kind of policy"
