# shellcheck shell=bash
# Things are taken away under load. After each test, init looks for leaks and warnings.

# Calls a function with each of two settings: the arbiter flat out, then a standing backlog with
# dispatchers.
both_ways() {
    "$1" --rate none --dispatchers 0
    "$1" --rate 2mbit --dispatchers 2
}

still_works() {
    unload
    attach --rate none
    eventually no_sockets
    probe udp "${FAR_END[@]}" --count 30
}

replace_children() {
    attach "$@"
    BY=dport classes htb 'rate 500kbit' 'rate 1mbit'
    flowing
    tc class change dev near classid 2:1 htb rate 1mbit
    tc -batch - <<<"filter delete dev near parent 2:
        class delete dev near classid 2:2
        qdisc replace dev near parent 1:1 handle 3: cake bandwidth 1mbit"
    flowing
    BY=dport classes qfq 'weight 1' 'weight 2'
    flowing
    tc qdisc delete dev near parent 1:1
    flowing
}

test_replacing_the_child_under_load() {
    veth
    load
    both_ways replace_children
    still_works
    backlog_is 0
}

remove_qdisc() {
    local step
    # mq takes the queues over only after the old root is destroyed.
    for step in 'delete dev near root' 'replace dev near root handle 5: mq'; do
        attach "$@"
        flowing
        tc -batch - <<<"qdisc $step"
        no_threads
    done
    attach "$@"
    tc qdisc replace dev near root handle 6: fairwire
    flowing
}

test_removing_the_qdisc_under_load() {
    card
    load
    both_ways remove_qdisc
    still_works
}

delete_interface() {
    veth "$@"
    load
    flowing
    ip link delete near
    no_threads
    unload
}

test_deleting_the_interface_under_load() {
    both_ways delete_interface
}

test_removing_the_driver_under_load() {
    card --dispatchers 2
    load
    flowing
    rmmod testnic
    no_threads
}

forwarded() {
    ip netns exec doomed grep -Ex '[0-9]{3,}' /sys/class/net/out/statistics/tx_packets
}

# A socket would keep its namespace alive, so the load comes from outside and is forwarded.
delete_namespace() {
    ip -batch - <<<"netns add doomed
        link add near up type veth peer name in netns doomed
        address add 192.0.2.1/24 dev near
        route add 198.51.100.0/24 via $FAR"
    ip -netns doomed -batch - <<<"link set in up
        address add $FAR/24 dev in
        link add out up numtxqueues 2 type dummy
        address add 198.51.100.1/24 dev out"
    ip netns exec doomed bash -ec "echo 1 >/proc/sys/net/ipv4/ip_forward
        tc qdisc add dev out root handle 1: fairwire
        tc qdisc add dev out parent 1:1 fq_codel
        fairwire kernel out $*"
    load 198.51.100.2
    eventually forwarded
    ip netns delete doomed
    eventually no_threads
    eventually test ! -e /sys/class/net/near
    unload
}

test_deleting_the_namespace_under_load() {
    both_ways delete_namespace
}

take_cpus_offline() {
    local cpus=/sys/devices/system/cpu
    attach --cpu 2 "$@"
    flowing
    echo 0 >$cpus/cpu2/online
    echo 0 >$cpus/cpu3/online
    flowing
    echo 1 >$cpus/cpu3/online
    echo 1 >$cpus/cpu2/online
    flowing
    eventually arbiter_is_on 2
}

test_taking_cpus_offline_under_load() {
    veth
    child tbf rate 50mbit burst 10k limit 1m
    load
    both_ways take_cpus_offline
    still_works
}

unload_module() {
    attach "$@"
    flowing
    fails_with 'in use' rmmod sch_fairwire
    tc qdisc delete dev near root
    rmmod sch_fairwire
    flowing
}

test_unloading_the_module_under_load() {
    veth
    load
    both_ways unload_module
    still_works
}

disturb_link() {
    attach "$@"
    drain
    flowing
    ip -netns far -batch - <<<"link set far down
        link set far up"
    flowing
    ethtool --set-channels near tx 1
    flowing
    ethtool --set-channels near tx 4
}

test_losing_the_link_or_some_queues_under_load() {
    veth
    load
    both_ways disturb_link
    still_works
}

test_changing_settings_loses_nothing() {
    local sender round=0
    card --rate 10mbit
    qdisc-probe udp "${FAR_END[@]}" --count 800 &
    sender=$!
    while [[ -d /proc/$sender ]]; do
        round=$((round + 1))
        fairwire kernel near --dispatchers $((round % 3)) --cpu $((round % 4)) --rate $((10 + round % 2))mbit
    done
    wait $sender
}
