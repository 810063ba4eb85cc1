# shellcheck shell=bash
# examples/run and each example behind it. Sourced by tests/examples/run, in a scratch directory.

run=${root:?}/examples/run
correct="result: +correct, all [1-9][0-9]* values match the CPU's"
tiny=(env FERRY_BLOCK_SIZE=64K FERRY_BUDGET=512K)

counter() {
    sed -n "s/^ *\"$1\": \([0-9]*\),\{0,1\}$/\1/p" stats.json
}

# Every named counter is positive.
pages_within_budget() {
    local key
    rm -f stats.json
    prints "$1" "${tiny[@]}" FERRY_STATS=stats.json "$run" "${@:2}" || return
    cat stats.json
    for key in bytes_to_device bytes_to_host cpu_faults gpu_faults evictions; do
        [[ $(counter $key) -gt 0 ]] || return
    done
}

for name in vector-add stencil linked-list std-vector; do
    check "$name at its default budget" prints "$correct" "$run" $name
    check "$name at 8 blocks, with statistics" pages_within_budget "$correct" $name
done

# From the root of a full binary tree of depth 15, level d has 2^d vertices.
awk 'BEGIN { for (v = 2; v < 2 ^ 16; v++) print int(v / 2) * 7919, v * 7919 }' >tree.txt
check "graph at 8 blocks, with statistics" pages_within_budget \
    "reached=$((2 ** 16 - 1)) depth=15 distance_sum=$((14 * 2 ** 16 + 2))" \
    graph tree.txt --source 7919

check "histogram of its own sample" prints "$correct" "$run" histogram
yes aab | head -c 5000003 >letters.txt || true
check "histogram of a file beyond both budgets" \
    prints 'Counted 5000003 bytes. The commonest is 0x61, 2500002 times.' \
    "${tiny[@]}" FERRY_HOST_BUDGET=1M "$run" histogram letters.txt
check "histogram names a missing file" refuses "absent.txt" "$run" histogram absent.txt
check "stencil beyond host memory" prints 'files: +[1-9].*' \
    env FERRY_BUDGET=4M FERRY_HOST_BUDGET=1M "$run" stencil

backend=${FERRY_BACKEND:-auto}
check "the default job is oversubscribed" \
    prints 'memory: +4[89]\.. MiB allocated, on a budget of 32\.0 MiB.*' "$run"
check "the backend is named" prints "backend: ${backend/auto/(cuda|emulated)} .*" "$run"
check "FERRY_BUDGET is honoured" \
    prints '.* on a budget of 1\.5 MiB.*' env FERRY_BUDGET='1.5 MiB' "$run"
check "a malformed budget is named" refuses "FERRY_BUDGET is 'lots'" env FERRY_BUDGET=lots "$run"
check "std-vector reports a failed allocation" \
    refuses "std-vector: " env FERRY_ARENA=32M "$run" std-vector
check "--help" prints ' *examples/run graph FILE --source ID \[--edge-list\]' "$run" --help
check "an unknown example" refuses "no example named 'sort'" "$run" sort
check "a stray argument" refuses "stencil takes no arguments" "$run" stencil 12

# The copy has no sources, so nothing but its own binaries and their relative rpath can serve.
runs_when_copied() {
    mkdir -p 'a copy'/{examples,build/examples,build/src} &&
        cp -r "$root/scripts" 'a copy' &&
        cp "$run" 'a copy/examples' &&
        cp -r "${build_dir:?}/examples/stencil" 'a copy/build/examples' &&
        cp -a "$build_dir"/src/libferry.so* 'a copy/build/src' &&
        prints "$correct" "${tiny[@]}" FERRY_BUILD_DIR= 'a copy/examples/run' stencil 2>errors &&
        grep 'using the prebuilt binaries' errors &&
        ldd 'a copy/build/examples/stencil' | grep 'libferry.*/a copy/build/'
}
check "prebuilt binaries run from another path" runs_when_copied
