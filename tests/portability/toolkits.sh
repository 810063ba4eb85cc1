# shellcheck shell=bash
# shellcheck disable=SC2154 # The scripts that source this set its variables.
# Toolkits and libraries, kept under $cache. A function returns 77 if it cannot get its own.

cache=$build_dir/portability
mkdir -p "$cache"

# configure DIRECTORY OPTION...
configure() {
    local again=()
    [[ ! -e $1/build.ninja ]] || again=(--reconfigure)
    meson setup "${again[@]}" -Dwerror=true "${@:2}" "$1" "$root"
}

# fetch_once DIRECTORY COMMAND...: the command fills the directory, unless it has done so before.
fetch_once() {
    [[ -e $1/complete ]] && return
    rm -rf "$1"
    "${@:2}" && touch "$1/complete" && return
    echo "could not download ${1##*/}"
    return 77
}

# from_conda DIRECTORY PACKAGE...
from_conda() {
    has_command micromamba || { echo "this machine lacks micromamba" && return 1; }
    bounded 600 micromamba create -qy -p "$1" -c conda-forge "${@:2}"
}

# download_debs DIRECTORY ARCHITECTURE COMPONENT PACKAGE...: from the system's Debian mirror, with
# lists of its own, so that the system's sources and architectures stay as they are.
download_debs() (
    local state=$1
    local apt=(apt-get -qq -o APT::Architecture="$2" -o APT::Architectures="$2"
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$state")
    mkdir -p "$state/lists/partial" && cd "$state" || return
    apt-get indextargets --no-release-info --format "deb \$(REPO_URI) \$(RELEASE) $3" |
        grep -E "/debian/? [a-z]+ $3$" | sort -u >sources.list || return
    bounded 300 "${apt[@]}" update && bounded 600 "${apt[@]}" download "${@:4}"
)

# unpack_debs DIRECTORY ARCHITECTURE COMPONENT PACKAGE...
unpack_debs() {
    local deb debs=$scratch/apt-$2-$3
    mkdir -p "$1" && download_debs "$debs" "${@:2}" || return
    for deb in "$debs"/*.deb; do
        dpkg --extract "$deb" "$1" || return
    done
}

# CUDA 13 dropped Maxwell. This is the first CUDA 12, as in Ubuntu 24.04.
cuda_12=$cache/cuda-12
need_cuda_12() {
    fetch_once "$cuda_12" from_conda "$cuda_12" cuda-version=12.0 \
        cuda-nvcc-tools cuda-nvcc-dev_linux-64 cuda-cudart-dev_linux-64
}

# CUDA 12 dropped Kepler, and conda-forge has no older compiler. Debian 12 has CUDA 11.8.
cuda_11=$cache/cuda-11.8
cuda_11_tools=$cuda_11/usr/lib/nvidia-cuda-toolkit/bin
need_cuda_11() {
    fetch_once "$cuda_11" unpack_cuda_11
}

unpack_cuda_11() {
    local libraries=usr/lib/x86_64-linux-gnu
    unpack_debs "$cuda_11" amd64 non-free 'nvidia-cuda-toolkit=11.*' libcudart11.0 &&
        download_debs "$scratch/headers" amd64 non-free 'nvidia-cuda-dev=11.*' || return
    # That one has nearly 3 GB of other libraries, so tar stops as soon as it can.
    tar -x -C "$cuda_11" --occurrence ./usr/include ./$libraries/libcuda{devrt,rt_static}.a \
        -f <(dpkg --fsys-tarfile "$scratch"/headers/*.deb 2>/dev/null) || return
    rm -r "$scratch/headers"
    ln -s libcudart.so.11.0 "$cuda_11/$libraries/libcudart.so"
    # The package's own profile names /usr, and its gcc and g++ insist on GCC 11 or older.
    rm "$cuda_11_tools"/{nvcc.profile,gcc,g++}
    cat >"$cuda_11_tools/nvcc.profile" <<END
NVVMIR_LIBRARY_DIR = $cuda_11_tools/../libdevice
PATH += $cuda_11_tools:$cuda_11/usr/bin:
INCLUDES += "-I$cuda_11/usr/include" -D__NV_NO_HOST_COMPILER_CHECK
LIBRARIES =+ "-L$cuda_11/usr/lib/x86_64-linux-gnu"
END
}

arm64_libraries=$cache/arm64
need_arm64_libraries() {
    fetch_once "$arm64_libraries" unpack_debs "$arm64_libraries" arm64 main \
        libcmocka{0,-dev} liblz4-{1,dev} liburing{2,-dev} libxxhash{0,-dev}
}

# Debian's qemu tells a fault's handler nothing of the access, and takes minutes to reserve an arena.
qemu=$cache/qemu
need_qemu() {
    fetch_once "$qemu" from_conda "$qemu" qemu-execve-aarch64=10.2
}
