# shellcheck shell=bash
# For test scripts. Each check prints a line that starts with PASS, FAIL or SKIP, which tests/run
# counts. Sets $scratch to a temporary directory. The script fails if any of its checks did.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

scratch=$(mktemp -d)
failures=0

clean_up() {
    local status=$? job
    # A job in a session of its own hears no interrupt.
    for job in $(jobs -pr); do
        kill -- "-$job" 2>/dev/null || true
    done
    rm -rf "$scratch"
    exit $((status ? status : failures > 0))
}
trap clean_up EXIT

# check NAME COMMAND...: passes if the command does, is skipped on status 77, and shows why if not.
check() {
    local status=0
    ("${@:2}") &>"$scratch/check.log" </dev/null || status=$?
    case $status in
    0)
        echo "PASS $1"
        return
        ;;
    77) echo "SKIP $1" ;;
    *)
        echo "FAIL $1 (status $status)"
        failures=$((failures + 1))
        ;;
    esac
    sed 's/^/    /' "$scratch/check.log"
}

# summarise FILE: repeats the failures among its verdicts, counts them all, and fails if any did.
summarise() {
    local passed failed skipped
    passed=$(grep -c '^PASS ' "$1" || true)
    failed=$(grep -c '^FAIL ' "$1" || true)
    skipped=$(grep -c '^SKIP ' "$1" || true)
    echo
    grep '^FAIL ' "$1" || true
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}

# bounded SECONDS COMMAND...: a hang is a failure.
bounded() {
    timeout --verbose --kill-after=10 "$@"
}

# prints PATTERN COMMAND...: it succeeds, and a whole line of its standard output matches.
prints() {
    bounded 300 "${@:2}" | tee "$scratch/output"
    ((PIPESTATUS[0] == 0)) || return 1
    grep -qxE -- "$1" "$scratch/output" && return
    echo "expected a line matching: $1"
    return 1
}

# refuses MESSAGE COMMAND...: it fails without crashing, with the message and no standard output.
refuses() {
    local status=0
    bounded 300 "${@:2}" >"$scratch/output" 2>"$scratch/errors" || status=$?
    cat "$scratch/output" "$scratch/errors"
    echo "got status $status; expected 1 or 2, with: $1"
    ((status == 1 || status == 2)) && [[ ! -s $scratch/output ]] &&
        grep -qF -- "$1" "$scratch/errors"
}
