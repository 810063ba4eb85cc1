# shellcheck shell=bash
# Installing and building, for the run scripts. Everything here prints to standard error.
#
# Sets $root (the checkout), $build_dir ($FERRY_BUILD_DIR, or $root/build) and $nvcc (may be empty).

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build_dir=$(realpath -m "${FERRY_BUILD_DIR:-$root/build}")
build_packages=(gcc g++ libc6-dev meson ninja-build pkg-config liblz4-dev liburing-dev
    libxxhash-dev)
nvcc=$(command -v nvcc || command -v /usr/local/cuda/bin/nvcc || true)
# A script may set these for meson before it calls build_targets.
build_options=()

note() {
    echo "$0: $*" >&2
}

die() {
    note "$@"
    exit 1
}

has_command() {
    command -v "$1" >/dev/null
}

# await_fewer_jobs_than N: waits until another background job can start without making more than N.
await_fewer_jobs_than() {
    while (($(jobs -pr | wc -l) >= $1)); do
        wait -n || true
    done
}

# python_with MODULE...: prints an interpreter that has them all. Debian's may not be first in PATH.
python_with() {
    local python
    for python in python3 /usr/bin/python3; do
        "$python" -c "import $(IFS=,; echo "$*")" 2>/dev/null && command -v "$python" && return
    done
}

# Looks for what a Debian package provides, so that a copy installed another way counts.
has_package() {
    case $1 in
    gcc) has_command "${CC:-cc}" ;;
    iproute2) has_command ip ;;
    libc6-dev) "${CC:-cc}" -E -include stdio.h -x c /dev/null &>/dev/null ;;
    libcmocka-dev) pkg-config --exists cmocka 2>/dev/null ;;
    liblz4-dev | liburing-dev | libxxhash-dev) pkg-config --exists "${1%-dev}" 2>/dev/null ;;
    ninja-build) has_command ninja ;;
    python3-numpy | python3-pytest) python_with numpy pytest >/dev/null ;;
    python3-mesonpy | python3-pip) python_with numpy mesonpy pip >/dev/null ;;
    mypy) python_with numpy pytest mypy >/dev/null ;;
    *) has_command "$1" ;;
    esac
}

# missing_packages PACKAGE...: prints them, one to a line.
missing_packages() {
    local package
    for package; do
        has_package "$package" || echo "$package"
    done | sort -u
}

# need_packages PACKAGE...: installs the missing ones, or exits naming them.
need_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0

    local advice="please install these, or your system's equivalents: ${missing[*]}"
    has_command apt-get || die "$advice"
    if ((EUID != 0)); then
        has_command sudo || die "$advice"
        apt=(sudo "${apt[@]}")
    fi
    note "installing ${missing[*]}"
    # One unreachable repository fails the update, though the others may have all that is needed.
    "${apt[@]}" update >&2 </dev/null || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 </dev/null ||
        die "apt-get failed; $advice"
}

# configured KEY: a string that meson recorded about the build directory.
configured() {
    grep -so "\"$1\": \"[^\"]*" "$build_dir/meson-info/meson-info.json" | sed -n '1s/.*"//p'
}

# Prints why an existing build directory cannot be built in here, or nothing if it can.
build_obstacle() {
    local missing
    [[ -e $build_dir/src/libferry.so || -e $build_dir/build.ninja ]] || return 0
    missing=$(missing_packages "${build_packages[@]}" | xargs)
    if [[ ! $(configured source) -ef $root || ! $(configured build) -ef $build_dir ]]; then
        echo "it was configured for another path"
    elif [[ $missing ]]; then
        echo "this machine lacks $missing"
    elif [[ ! $nvcc ]] && grep -q '/nvcc ' "$build_dir/build.ninja"; then
        echo "this machine lacks nvcc"
    elif [[ $(configured full) != "$(meson --version)" ]]; then
        echo "it was configured by another version of meson"
    elif [[ ! -w $build_dir ]]; then
        echo "it is read-only"
    fi
}

# is_prebuilt TARGET...: true, with a notice, if the targets exist and cannot be rebuilt here.
is_prebuilt() {
    local target obstacle
    for target; do
        [[ -x $build_dir/$target ]] || return 1
    done
    obstacle=$(build_obstacle)
    [[ $obstacle ]] || return 1
    note "using the prebuilt binaries in $build_dir, because $obstacle; remove it to rebuild"
}

configure_and_compile() {
    if [[ ! -e $build_dir/build.ninja ]]; then
        meson setup "${build_options[@]}" "$build_dir" "$root" || return
    elif ((${#build_options[@]})); then
        meson configure "${build_options[@]}" "$build_dir" || return
    fi
    ninja -C "$build_dir" "$@"
}

# build_targets TARGET...: makes each "$build_dir/TARGET", or exits. `all` builds everything.
# A copied build directory that lacks a target is left intact, and $build_dir moves to a new one.
build_targets() {
    is_prebuilt "$@" && return
    need_packages "${build_packages[@]}"
    if [[ $(build_obstacle) ]]; then
        build_dir=$build_dir/rebuilt
        [[ ! $(build_obstacle) ]] || rm -rf "$build_dir"
    fi
    mkdir -p "$build_dir" || die "set FERRY_BUILD_DIR to a directory that you can write to"
    [[ -e $build_dir/build.ninja ]] || note "building in $build_dir"
    (
        # Runs that start together take turns.
        flock 9
        configure_and_compile "$@" &>"$build_dir/build.log" </dev/null && exit
        cat "$build_dir/build.log" >&2
        exit 1
    ) 9<"$build_dir" || die "the build failed"
}
