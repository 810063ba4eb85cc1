# shellcheck shell=bash
# shellcheck disable=SC2154 # The scripts that source this set its variables.
# Ferry and programs that are built with CUDA 11.8, 12.0 and 13, on drivers from 11.4 on.

releases=(11.4 12.0 12.8 13.0 13.2)
interposer_tests=$build_dir/tests/interposer
declare -A ferry_of=(
    [11]=$cache/sm_35/src/cli/ferry
    [12]=$cache/sm_50/src/cli/ferry
    [13]=$build_dir/src/cli/ferry
    [wheel]=$scratch/site/ferry/native/cli/ferry
)
declare -A nvcc_of=([11]=$cuda_11_tools/nvcc [12]=$cuda_12/bin/nvcc)

# need_build BUILD: the test driver is compiled with the default build.
need_build() {
    [[ -d $interposer_tests/driver ]] || { echo "it needs CUDA 13" && return 77; }
    [[ -x ${ferry_of[$1]} ]] || { echo "that build is missing" && return 77; }
}

# ninja may run meson again, so it needs the PATH too.
library_builds_for_kepler() {
    local PATH=$cuda_11_tools:$PATH
    need_cuda_11 || return
    configure "$cache/sm_35" -Dcuda=enabled -Dgpu_arch=35 -Dtests=disabled -Dprograms=false \
        -Dbuildtype=plain && ninja -C "$cache/sm_35"
}

library_builds_for_maxwell() {
    local PATH=$cuda_12/bin:$PATH
    need_cuda_12 || return
    configure "$cache/sm_50" -Dcuda=enabled -Dgpu_arch=50 -Dtests=disabled -Dbuildtype=plain &&
        ninja -C "$cache/sm_50"
}

wheel_builds_with_cuda_12() {
    need_cuda_12 || return
    PATH=$cuda_12/bin:$PATH bounded 900 "$(python_with numpy mesonpy pip)" -m pip install \
        --no-index --no-deps --no-build-isolation --no-cache-dir --target "$scratch/site" \
        --config-settings=setup-args=-Dgpu_arch=50 "$root"
}

# passes BUILD RELEASE TEST...: the interposer's tests, with that build on that driver.
passes() {
    need_build "$1" || return
    TEST_FERRY=${ferry_of[$1]} TEST_DRIVER_VERSION=$2 bounded 900 meson test -C "$build_dir" \
        --logbase portability --print-errorlogs --suite interposer "${@:3}"
}

# on_test_driver COMMAND...: fails if the driver records anything, such as a managed allocation.
on_test_driver() {
    local status=0
    : >"$scratch/record"
    LD_LIBRARY_PATH=$interposer_tests/driver TEST_DRIVER_RECORD=$scratch/record bounded 60 "$@" ||
        status=$?
    ! grep . "$scratch/record" && return $status
}

# is_too_new BUILD RELEASE
is_too_new() {
    need_build "$1" || return
    TEST_DRIVER_VERSION=$2 prints ".*build it with CUDA ${2%.*},.*" bash -c '"$@" 2>&1' - \
        env LD_LIBRARY_PATH="$interposer_tests/driver" "${ferry_of[$1]}" run -- \
        "$interposer_tests/ask_managed" dlsym 4096
}

# compile TOOLKIT SOURCE OPTION...: makes NAME.static and NAME.shared, with that kind of cudart.
compile() {
    local nvcc=${nvcc_of[$1]} name=$scratch/$1/${2##*/} libraries kind
    name=${name%.*}
    libraries=$("$root/scripts/cuda_directory" "$nvcc" lib) || return
    "$nvcc" -arch=sm_75 -I"$root/include" -I"$root/tests" -D_GNU_SOURCE -c "$root/tests/$2" \
        -o "$name.o" || return
    for kind in static shared; do
        "$nvcc" -arch=sm_75 -cudart $kind -Xlinker "-rpath=$libraries" --no-device-link \
            "$name.o" "${@:3}" -o "$name.$kind" || return
    done
}

programs_build() {
    local programs=$root/tests/interposer/programs
    local cubin=("${nvcc_of[$1]}" --cubin -arch=sm_50 -Wno-deprecated-gpu-targets)
    "need_cuda_$1" && mkdir -p "$scratch/$1" || return
    "${cubin[@]}" -DMANAGED "$programs/counter.cu" -o "$scratch/$1/managed.cubin" &&
        "${cubin[@]}" "$programs/parameters.cu" -o "$scratch/$1/parameters.cubin" &&
        compile "$1" interposer/programs/ask_runtime.c &&
        compile "$1" interposer/programs/managed_program.cu && compile "$1" gpu/check_interposed.cu
}

images_are_read() {
    "need_cuda_$1" || return
    TEST_IMAGES=$scratch/$1 TEST_FILTER='*a_cubin' passes 13 13.2 refusals &&
        TEST_IMAGES=$scratch/$1 TEST_FILTER='a_cubin_*' passes 13 13.2 layouts parameters
}

# runtime_is_contained TOOLKIT BUILD
runtime_is_contained() {
    local kind programs=$scratch/$1 ferry=("${ferry_of[$2]}" run --)
    "need_cuda_$1" && need_build "$2" || return
    for kind in static shared; do
        on_test_driver "$programs/ask_runtime.$kind" | grep "holds the driver's allocator" &&
            on_test_driver "${ferry[@]}" "$programs/ask_runtime.$kind" |
            grep "holds only a replacement" || return
        on_test_driver "${ferry[@]}" "$programs/managed_program.$kind"
        (($? == 126)) || return
    done
}

# is_served_on_a_gpu TOOLKIT BUILD: nothing asks for managed memory unless all else has passed.
is_served_on_a_gpu() {
    local kind programs=$scratch/$1 ferry=(bounded 120 "${ferry_of[$2]}" run --budget 16M --)
    ((failures == 0)) || { echo "an earlier check failed" && return 77; }
    "need_cuda_$1" && need_build "$2" || return
    for kind in static shared; do
        "${ferry[@]}" "$programs/check_interposed.$kind" || return
    done
    [[ -x $programs/unmodified.shared ]] || compile "$1" gpu/unmodified.cu -lcmocka || return
    "${ferry[@]}" "$programs/unmodified.static" && "${ferry[@]}" "$programs/unmodified.shared"
}

test_builds() {
    local build release
    check "CUDA 11.8 builds the library and the interposer for sm_35" library_builds_for_kepler
    check "CUDA 12 builds the library and its programs for sm_50" library_builds_for_maxwell
    check "CUDA 12 builds the wheel" wheel_builds_with_cuda_12
    check "that wheel works on driver 12.0" passes wheel 12.0 releases
    for build in 11 12; do
        check "the CUDA $build build closes CUDA 13's routes to managed memory" \
            passes $build 13.2 containment hints newer_cuda refusals
    done
    TEST_FILTER='*_every_route*' check "the CUDA 11 build closes those of driver 11.4" \
        passes 11 11.4 containment
    check "the CUDA 11 build streams matrix products on driver 11.4" passes 11 11.4 products trust
    for build in 11 12 13; do
        for release in "${releases[@]}"; do
            if ((build <= ${release%.*})); then
                check "the CUDA $build build works on driver $release" \
                    passes $build "$release" releases
            else
                check "the CUDA $build build says that driver $release is too old" \
                    is_too_new $build "$release"
            fi
        done
    done
}

test_programs() {
    local toolkit build
    for toolkit in 11 12; do
        check "CUDA $toolkit builds programs and images" programs_build $toolkit
        check "Ferry reads those images" images_are_read $toolkit
        for build in 11 12 13; do
            check "CUDA $toolkit's runtime gets the allocator of the CUDA $build build" \
                runtime_is_contained $toolkit $build
        done
    done
    for toolkit in 11 12; do
        for build in 11 12 13; do
            check "on a GPU, the CUDA $build build serves a program of CUDA $toolkit" \
                is_served_on_a_gpu $toolkit $build
        done
    done
}
