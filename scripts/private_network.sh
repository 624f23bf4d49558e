# Sourced by the with_*.sh scripts. It starts the script again in a network of its own, which has no route out, and
# gives it a folder in $state. When the script ends, the kernel ends every process that it started.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "${0##*/}: $1" >&2
    exit 1
}

if [[ ${1-} != --inside ]]; then
    (($#)) || fail "give a command to run"
    ((EUID == 0)) || fail "it must run as root"
    for program in ip unshare nsenter "${programs[@]}"; do
        command -v "$program" >/dev/null || fail "$program is missing. The top of this script says what it needs"
    done
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    unshare --net --uts --pid --mount-proc --kill-child bash "$0" --inside "$state" "$@"
    exit
fi

state=$2
shift 2
ip link set lo up
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# This namespace becomes the host `head`, joined by a bridge to `node1` and `node2`. They share the disk and process ids.
head=10.36.0.10
make_nodes() {
    hostname head
    printf '127.0.0.1 localhost\n%s head\n10.36.0.1 node1\n10.36.0.2 node2\n' $head >"$state/hosts"
    mount --bind "$state/hosts" /etc/hosts
    mkdir -p /run/netns
    mount -t tmpfs none /run/netns
    ip link add bridge0 type bridge
    ip address add $head/24 dev bridge0
    ip link set bridge0 up
    for number in 1 2; do
        ip netns add node$number
        ip link add node$number type veth peer name eth0 netns node$number
        ip link set node$number master bridge0 up
        ip -n node$number address add 10.36.0.$number/24 dev eth0
        ip -n node$number link set eth0 up
        ip -n node$number link set lo up
    done
}

# on_node NAME COMMAND...
on_node() {
    nsenter --net="/run/netns/$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 20 "$state"/*.log >&2
            fail "the servers did not start"
        fi
        sleep 0.2
    done
}
