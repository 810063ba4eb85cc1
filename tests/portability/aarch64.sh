# shellcheck shell=bash
# shellcheck disable=SC2154 # The scripts that source this set its variables.
# The CPU side, built for aarch64 and run under qemu-user.

aarch64_build=$cache/aarch64
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu TEST_QEMU=$qemu/bin/qemu-execve-aarch64

builds_for_aarch64() {
    local guest=$cache/guest.o wraps
    need_arm64_libraries && need_qemu || return
    aarch64-linux-gnu-gcc -D_GNU_SOURCE -O2 -fPIC -idirafter "$arm64_libraries/usr/include" \
        -c "$here/guest.c" -o "$scratch/guest.o" || return
    # meson reads a cross file only once, and does not know that programs depend on this object.
    cmp -s "$scratch/guest.o" "$guest" || rm -rf "$aarch64_build"
    cp "$scratch/guest.o" "$guest"
    wraps=$(nm "$guest" | sed -n 's/.* __wrap_/,--wrap=/p' | tr -d '\n')
    cat >"$cache/constants.ini" <<END
[constants]
qemu = '$TEST_QEMU'
sysroot = '$arm64_libraries'
guest_link_args = ['$guest', '-Wl$wraps', '-Wl,-rpath,$arm64_libraries/usr/lib/aarch64-linux-gnu']
END
    configure "$aarch64_build" --cross-file "$cache/constants.ini" \
        --cross-file "$here/aarch64.ini" -Dcuda=disabled -Ddebug=false && ninja -C "$aarch64_build"
}

# cases_left_out PAGE_KIB: prints each one's name and the reason.
cases_left_out() {
    local least rest
    while read -r least rest; do
        [[ $least != [0-9]* ]] || ((least > $1)) || echo "$rest"
    done <"$here/left_out_on_aarch64"
}

# passes_on_aarch64 PAGE_KIB
passes_on_aarch64() {
    # The long tests, and those that only compute, run once, with the largest pages.
    local selection=(--suite unit --suite emulated)
    (($1 == 64)) || selection+=(--no-suite long --no-suite one-thread)
    need_arm64_libraries && need_qemu || return
    ulimit -c 0
    TEST_SKIP=" $(cases_left_out "$1" | cut -d' ' -f1 | xargs) " TEST_PAGE_SIZE=$(($1 * 1024)) \
        TEST_OPERATIONS=30 bounded 1500 meson test -C "$aarch64_build" --no-rebuild \
        --print-errorlogs "${selection[@]}"
}
