#!/usr/bin/env bash
# command.sh FERRY APART NVCC: `ferry rewrite` as a user runs it, and whether its output assembles.
set -euo pipefail
# shellcheck source=scripts/checks.sh
source "$(dirname "$(realpath "$0")")/../../scripts/checks.sh"
ferry=$(realpath "$1") apart=$(realpath "$2") nvcc=$3
cd "$scratch"
cp "$root/tests/rewrite/forms.ptx" .

assembles() {
    "$nvcc" -arch=sm_90 --cubin "$@" -o out.cubin
}

rewrites_every_form() {
    "$ferry" rewrite forms.ptx -o out.ptx 2>said && cat said &&
        grep -qx 'rewrote 10 of 13 kernels' said &&
        grep -qx 'prints stays plain: it calls printf.* (vprintf, line 24)' said && assembles out.ptx
}

assembles_apart() {
    "$apart" "$1" <forms.ptx >apart.ptx && assembles apart.ptx
}

rewrites_for_maxwell() {
    sed -e 's/^.version.*/.version 4.0/; s/sm_90/sm_50/; /entry far_apart/,$d' forms.ptx >old.ptx &&
        "$ferry" rewrite old.ptx -o out.ptx && grep -q 'nearby.checked' out.ptx &&
        grep -qx '.target sm_50' out.ptx && assembles out.ptx
}

links_separate_files() {
    echo '__device__ void bump(int *p) { ++*p; }' >callee.cu
    echo '__device__ void bump(int *); __global__ void k(int *p) { bump(p); }' >caller.cu
    for name in callee caller; do
        "$nvcc" -arch=compute_90 -rdc=true --ptx $name.cu &&
            "$ferry" rewrite --relocatable $name.ptx -o $name.out.ptx &&
            assembles -rdc=true $name.out.ptx && mv out.cubin $name.cubin || return
    done
    grep -q 'bumpPi.checked' caller.out.ptx &&
        "$nvcc" -arch=sm_90 -dlink --cubin callee.cubin caller.cubin -o linked.cubin
}

# same_twins COMMAND...: the filter changes how the file is saved, and not the result.
same_twins() {
    "$@" <forms.ptx >saved.ptx && "$ferry" rewrite saved.ptx -o saved.out &&
        "$ferry" rewrite forms.ptx -o out.ptx &&
        diff <(tr -d '\r' <saved.out) out.ptx
}

check "every form is rewritten, and assembles" rewrites_every_form
for name in nearby matrices variables calls; do
    check "the twin of '$name' assembles by itself" assembles_apart $name
done
check "PTX for compute_50 assembles" rewrites_for_maxwell
check "separately compiled files link" links_separate_files
check "Windows line ends" same_twins sed 's/$/\r/'
check "UTF-16" same_twins iconv -t UTF-16
check "a final zero, as NVRTC leaves" same_twins sh -c 'cat; head -c1 /dev/zero'

head -n 35 forms.ptx >cut.ptx
truncate -s 300M large.ptx && echo x >>large.ptx && dd if=forms.ptx of=large.ptx conv=notrunc status=none
check "a file that is cut short" refuses "cut.ptx:36: a function has no end" "$ferry" rewrite cut.ptx -o x
check "a file that is too large" refuses "larger than 256 MiB" "$ferry" rewrite large.ptx -o x
check "a program" refuses "$ferry" "$ferry" rewrite "$ferry" -o x
check "a missing file" refuses "cannot open none.ptx" "$ferry" rewrite none.ptx -o x
check "no output" refuses "-o must name" "$ferry" rewrite forms.ptx
check "the input as the output" refuses "overwrite the input" "$ferry" rewrite forms.ptx -o ./forms.ptx
check "a refusal leaves no output" test ! -e x
