# shellcheck shell=bash
# A link from `near`, in this namespace, to `far` in another, and ways to check on it.

FAR=192.0.2.2
# shellcheck disable=SC2034 # The tests use it.
FAR_END=(/run/netns/far "$FAR")
# An address on the link that never answers.
NOBODY=192.0.2.3
NEIGHBOURS="neighbour replace $FAR lladdr 02:00:00:00:00:02 dev near
    neighbour replace $NOBODY lladdr 02:00:00:00:00:03 dev near"

prepare() {
    modprobe -qa veth dummy
    ip netns add far
    # Only the qdisc may drop, and IPv6 may not chatter.
    echo 100000 >/proc/sys/net/core/netdev_max_backlog
    [[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
    # Turning RPS on patches the kernel's code, which is slow in emulation: keep it on.
    echo 1 >/sys/class/net/lo/queues/rx-0/rps_cpus
}

# The command must run, and fail.
refute() {
    local status=0
    "$@" || status=$?
    ((status > 0 && status < 126)) || { echo "should have failed: $*" && return 1; }
}

# holds EXPRESSION: an arithmetic assertion that shows its values.
holds() {
    (($1)) || { echo "does not hold: $1" && return 1; }
}

# contains TEXT PATTERN
contains() {
    [[ $1 =~ $2 ]] || { echo "no '$2' in: $1" && return 1; }
}

# fails_with PATTERN COMMAND...
fails_with() {
    refute "${@:2}" >/tmp/refusal 2>&1
    contains "$(</tmp/refusal)" "$1"
}

eventually() {
    local deadline=$((SECONDS + 90))
    until "$@" >/dev/null; do
        ((SECONDS < deadline)) || { "$@" || echo "never came true: $*"; return 1; }
        sleep 0.05
    done
}

# For what a pause of the whole machine can spoil. The command runs without set -e, and sees $try.
within_tries() {
    local try
    for try in {1..10}; do
        "$@" && return
        echo "try $try failed"
    done
    return 1
}

# Runs the probe, and sets got[NAME] for each of its results.
declare -A got
probe() {
    local results line
    results=$(qdisc-probe "$@") || return
    got=()
    for line in $results; do
        got[${line%=*}]=${line#*=}
    done
    echo "probe $1: ${got[*]@K}"
}

# Gives the pair of interfaces their addresses, and `near` the qdisc.
connect() {
    local queue
    # One CPU receives, or the far end would itself reorder packets.
    for queue in /sys/class/net/far/queues/rx-*; do
        echo 1 >"$queue/rps_cpus"
    done
    ip -batch - <<<"link set far address 02:00:00:00:00:02 netns far
        link set near address 02:00:00:00:00:01 up
        address add 192.0.2.1/24 dev near
        $NEIGHBOURS"
    ip -netns far -batch - <<<"link set far up
        address add $FAR/24 dev far
        neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev far"
    eventually grep -Ex 'up|unknown' /sys/class/net/near/operstate
    attach "$@"
}

# attach [SETTING...]
attach() {
    tc qdisc replace dev near root handle 1: fairwire
    ((!$#)) || fairwire kernel near "$@"
}

# veth [SETTING...], with QUEUES transmit queues.
veth() {
    local queues="numtxqueues ${QUEUES:-4} numrxqueues ${QUEUES:-4}"
    ip -batch - <<<"link add near $queues type veth peer name far $queues"
    connect "$@"
}

# card [SETTING...]: see testnic.c.
card() {
    modprobe testnic
    connect "$@"
}

# child KIND [OPTION...]
child() {
    tc qdisc replace dev near parent 1:1 handle 2: "$@"
}

# classes KIND OPTIONS...: a child with a class for each OPTIONS. The nth has the probe's nth
# port, which is a source port unless BY=dport.
classes() {
    local kind=$1 n=0 options
    {
        echo "qdisc replace dev near parent 1:1 handle 2: $kind"
        for options in "${@:2}"; do
            n=$((n + 1))
            echo "class add dev near parent 2: classid 2:$n $kind $options"
            echo "qdisc add dev near parent 2:$n pfifo limit 200"
            echo "filter add dev near parent 2: protocol ip prio 1 u32" \
                "match ip ${BY:-sport} $((5000 + n)) 0xffff flowid 2:$n"
        done
    } | tc -batch -
}

# statistic qdisc|class ID sent|dropped|backlog: in packets, as tc shows it.
statistic() {
    local -A after=([sent]='bytes ' [dropped]='dropped ' [backlog]='backlog [0-9KM]+b ')
    local shown pattern="$1 [a-z_]+ $2 [^S]*(Sent [^S]*)"
    shown=$(tc -s "$1" show dev near)
    [[ $shown =~ $pattern && ${BASH_REMATCH[1]} =~ ${after[$3]}([0-9]+) ]]
    echo "${BASH_REMATCH[1]}"
}

# shown KEY: a number from `fairwire kernel`.
shown() {
    [[ $(fairwire --json kernel near) =~ \"$1\":([0-9]+) ]]
    echo "${BASH_REMATCH[1]}"
}

# Prints the folders in /proc of the threads whose names match.
threads() {
    grep -lsx "$1" /proc/[0-9]*/comm | sed 's|/comm$||' || true
}

# Prints a field of a thread's /proc status.
status_of() {
    sed -n "s/^$2:\t//p" "$(threads "$1")/status"
}

arbiter_is_on() {
    contains "$(status_of fw-arb/near Cpus_allowed_list)" "^$1\$"
}

# Starts senders that run until `unload`, or the end of the test.
load() {
    qdisc-probe flood "${1:-$NOBODY}" --senders 3 --seconds 1000 &
    flood=$!
}

unload() {
    [[ -n ${flood-} ]] || return 0
    kill "$flood"
    wait "$flood" || true
    flood=
}

has_sent() {
    local packets
    read -r packets </sys/class/net/near/statistics/tx_packets
    holds "$packets >= $1"
}

# Waits until the driver has had some more packets.
flowing() {
    eventually has_sent $(($(</sys/class/net/near/statistics/tx_packets) + 100))
}

# A leaked packet would keep its socket alive.
no_sockets() {
    local used
    read -r _ _ used </proc/net/sockstat
    holds "$used == 0"
}

no_threads() {
    contains "$(threads 'fw-.*')" '^$'
}

nothing_is_left() {
    [[ ! -d /sys/module/testnic ]] || rmmod testnic
    [[ ! -d /sys/class/net/near ]] || ip link delete near
    eventually no_threads
    eventually no_sockets
    [[ ! -d /sys/module/sch_fairwire ]] || eventually grep -x 0 /sys/module/sch_fairwire/refcnt
}
