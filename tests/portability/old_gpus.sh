# shellcheck shell=bash
# shellcheck disable=SC2154 # The scripts that source this set its variables.
# Kepler and Maxwell. Their code is compiled and inspected, not run.

kernel_files=(bench/kernels.c src/kernels/builtin.c tests/support/{access_kernels.c,array_kernel.cpp})

# suits_old_gpus ARCHITECTURE PTX...
suits_old_gpus() {
    local ptx
    for ptx in "${@:2}"; do
        # The fence is what empties the L1 cache there.
        grep -qx ".target $1" "$ptx" && grep -q 'membar\.gl' "$ptx" && continue
        echo "$ptx is not the protocol's code for $1"
        return 1
    done
    # The first three need Volta. The last is a load that no fence would keep fresh.
    ! grep -E 'nanosleep|match\.any|\.acquire|ld\.global\.nc' "${@:2}"
}

nvcc_builds_for_maxwell() {
    local file
    need_cuda_12 || return
    for file in "${kernel_files[@]}"; do
        "$cuda_12/bin/nvcc" -x cu -std=c++17 -O3 -Werror=all-warnings -I"$root/include" \
            -I"$root/src" -arch=sm_50 -ptx "$root/$file" -o "$scratch/${file##*/}.50.ptx" || return
    done
    suits_old_gpus sm_50 "$scratch"/*.50.ptx
}

# clang_cuda FILE OPTION...: clang's own headers want texture references, which CUDA 12 dropped, and
# cuRAND. Ferry uses neither.
clang_cuda() {
    mkdir -p "$scratch/absent"
    touch "$scratch/absent"/{curand_mtgp32_kernel,texture_fetch_functions}.h
    clang++ -x cuda -std=c++17 -O2 -Wall -Wextra -Werror --cuda-gpu-arch=sm_35 \
        --cuda-path="$cuda_12/targets/x86_64-linux" --no-cuda-version-check \
        -Wno-unknown-cuda-version -D__CLANG_CUDA_TEXTURE_INTRINSICS_H__ -isystem "$scratch/absent" \
        -Wno-unused-command-line-argument -I"$root/include" -I"$root/src" "$root/$1" "${@:2}"
}

clang_builds_for_kepler() {
    local file
    need_cuda_12 || return
    for file in "${kernel_files[@]}"; do
        clang_cuda "$file" --cuda-host-only -c -o "$scratch/host.o" &&
            clang_cuda "$file" --cuda-device-only -S -o "$scratch/${file##*/}.35.ptx" || return
    done
    suits_old_gpus sm_35 "$scratch"/*.35.ptx
}

assembles_for_kepler() {
    local ptx
    need_cuda_12 && need_cuda_11 || return
    for ptx in "$scratch"/*.35.ptx; do
        "$cuda_11/usr/bin/ptxas" -arch=sm_35 --warning-as-error "$ptx" -o "$scratch/cubin" || return
    done
}
