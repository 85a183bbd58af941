# shellcheck shell=bash
# What tc and `fairwire kernel` can do.

test_attaches_with_plain_tc() {
    ip link add near up type dummy
    modprobe -qr sch_fairwire
    tc qdisc add dev near root handle 1: fairwire
    tc qdisc add dev near parent 1:1 handle 2: fq_codel
    contains "$(tc qdisc show dev near)" 'qdisc fairwire 1: root.*qdisc fq_codel 2: parent 1:1'
    contains "$(tc class show dev near)" 'class fairwire 1:1 .*leaf 2:'
    refute contains "$(tc -json -s qdisc show dev near)" 'Unknown|cannot parse'
}

test_attaches_only_at_the_root() {
    ip link add near up type dummy
    tc qdisc add dev near root handle 1: fairwire
    fails_with 'only be the root' tc qdisc add dev near parent 1:1 fairwire
}

if [[ -e /proc/self/ns/user ]]; then
    test_attaches_only_for_the_hosts_administrator() {
        modprobe sch_fairwire
        fails_with 'initial user namespace' \
            unshare --map-root-user --net tc qdisc add dev lo root handle 1: fairwire
    }
fi

test_settings_are_kept_for_each_interface() {
    veth --rate 40gbit --cpu 2 --dispatchers 3
    ip netns exec far tc qdisc add dev far root handle 7: fairwire
    contains "$(ip netns exec far fairwire --json kernel far)" '"rate":null,"cpu":null,"dispatchers":0,'
    contains "$(fairwire --json kernel near)" '"rate":40000000000,"cpu":2,"dispatchers":3,'
    holds "$(threads 'fw-tx./near' | wc -l) == 3"
    eventually arbiter_is_on 2

    contains "$(fairwire --json kernel near --dispatchers 1)" '"rate":40000000000,"cpu":2,"dispatchers":1,'
    contains "$(fairwire kernel near --rate none --cpu any)" 'near +none +any +1 '
    eventually arbiter_is_on 0-3
}

test_settings_that_are_wrong_change_nothing() {
    veth --rate 1gbit
    fails_with 'CPU is not online' fairwire kernel near --rate 2gbit --cpu 4
    fails_with 'from 0 to 64' fairwire kernel near --dispatchers 65
    fails_with 'needs a unit' fairwire kernel near --rate 100
    fails_with 'no interface' fairwire kernel absent
    fails_with 'root qdisc of lo is not fairwire' fairwire kernel lo
    holds "$(shown rate) == 1000000000"
}

# A thread that spins is never asleep, and one that polls keeps being switched to.
stays_asleep() {
    local switches
    switches=$(status_of "$1" voluntary_ctxt_switches)
    sleep 0.2
    contains "$(status_of "$1" State)" idle &&
        holds "$(status_of "$1" voluntary_ctxt_switches) == $switches"
}

test_threads_sleep_when_idle() {
    veth --rate 100mbit --dispatchers 1
    probe udp "${FAR_END[@]}" --count 20
    eventually stays_asleep fw-arb/near
    eventually stays_asleep fw-tx0/near
}

benchmark_counts_packets() {
    local runs rest='","qdisc":"qfq","senders":2,"dispatchers":0,"pps":[1-9]'
    runs=$(FAIRWIRE=fairwire QDISC_PROBE=qdisc-probe /bench --senders 2 --seconds 0.5 --rounds 1) &&
        contains "$runs" "bare$rest.*fairwire$rest"
}

test_the_benchmark_runs() {
    within_tries benchmark_counts_packets
}
