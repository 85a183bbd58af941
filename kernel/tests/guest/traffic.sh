# shellcheck shell=bash
# Packets arrive intact and in order, and senders hear what they should.
declare -A got

# TCP would hide reordering and loss, but for this count at the receiver.
segments_out_of_order() {
    # shellcheck disable=SC2016
    ip netns exec far awk '/^TcpExt:/ {
        for (i = 2; i <= NF; i++) if ($i == "TCPOFOQueue") column = i
        if (seen++) print $column
    }' /proc/net/netstat
}

tcp_is_intact() {
    local before
    before=$(segments_out_of_order)
    probe tcp "${FAR_END[@]}" --count 50
    holds "$(segments_out_of_order) == $before"
    eventually no_sockets
}

all_is_intact() {
    probe udp "${FAR_END[@]}"
    tcp_is_intact
    holds "$(statistic qdisc 1: dropped) == 0"
}

test_intact_through_the_arbiter() {
    veth
    all_is_intact
}

test_intact_through_dispatchers() {
    veth --dispatchers 2
    all_is_intact
}

test_intact_on_a_single_queue() {
    QUEUES=1 veth
    all_is_intact
}

# Each CPU has a queue of its own, as most drivers arrange.
test_intact_when_queues_go_by_cpu() {
    local i
    card --dispatchers 2
    for i in {0..3}; do
        echo $((1 << i)) >"/sys/class/net/near/queues/tx-$i/xps_cpus"
    done
    all_is_intact
}

# Queues 0 and 1 stop at their byte limits, and 2 and 3 when their rings are full.
stopped_queues_are_respected() {
    local limits=/sys/class/net/near/queues/tx counts=/sys/module/testnic/parameters i
    card "$@"
    for i in 0 1; do
        echo 3000 >"$limits-$i/byte_queue_limits/limit_max"
        echo 100000 >"$limits-$((i + 2))/byte_queue_limits/limit_min"
    done
    child pfifo limit 10000
    tcp_is_intact

    # Flows fall on queues by a random hash.
    for i in {1..30}; do
        probe udp "${FAR_END[@]}" --flows 8 --count 50
        if [[ $(<$counts/limit_stops) =~ ^[1-9][0-9]*,[1-9] &&
            $(<$counts/ring_stops) =~ ,[1-9][0-9]*,[1-9][0-9]*$ ]]; then
            return
        fi
    done
    grep . $counts/*
    false
}

test_every_queue_is_used_and_may_stop_the_arbiter() {
    stopped_queues_are_respected
}

test_every_queue_is_used_and_may_stop_dispatchers() {
    stopped_queues_are_respected --dispatchers 3
}

test_backpressure_fills_a_socket_before_anything_is_dropped() {
    veth --rate 1kbit
    probe burst "$NOBODY" --count 2000 --hear-drops
    holds "${got[blocked]} > 1000 && ${got[sent]} > 50 && ${got[refused]} == 0"
    holds "$(statistic qdisc 1: dropped) == 0"
}

test_backpressure_paces_blocking_senders() {
    veth --rate 8mbit
    child pfifo limit 200
    probe udp "${FAR_END[@]}" --flows 2 --count 400
    holds "$(statistic qdisc 1: dropped) == 0"
}

# A real-time sender on the arbiter's CPU keeps it from collecting, though the kernel may step in.
mailbox_overflows() {
    local before results
    before=$(shown mailbox_full)
    results=$(chrt --fifo 1 taskset --cpu-list 1 \
        qdisc-probe burst "$NOBODY" --count 600 --buffer 10000000 --hear-drops)
    contains "$results" 'refused=88.before_refusal=512$' &&
        holds "$(shown mailbox_full) == $before + 88"
}

test_a_full_mailbox_is_reported_at_once() {
    veth --cpu 1
    eventually arbiter_is_on 1
    within_tries mailbox_overflows
    holds "$(statistic qdisc 1: dropped) == $(shown mailbox_full)"
}

dropped_by_child() {
    holds "$(statistic qdisc 2: dropped) == $1"
}

drop_is_reported_later() {
    probe burst "$NOBODY" --count 20 --pause 10 --hear-drops
    sent=$((sent + got[sent]))
    holds "${got[before_refusal]} >= 1 && ${got[refused]} >= 1 && ${got[refused]} <= ${got[sent]}"
}

test_a_drop_by_the_child_is_reported_on_a_later_send() {
    local sent=0
    veth
    child pfifo limit 0
    within_tries drop_is_reported_later
    eventually dropped_by_child "$sent"
    holds "$(shown drops_reported) > 0"

    # A socket that would not hear of it loses no further packet to the report.
    probe burst "$NOBODY" --count 20 --pause 10
    eventually dropped_by_child $((sent + 20))
}

test_tcp_recovers_from_drops_by_the_child() {
    card --rate 10mbit
    child pfifo limit 4
    probe tcp "${FAR_END[@]}" --count 30
    holds "$(statistic qdisc 2: dropped) > 0 && $(shown drops_reported) > 0"
    eventually no_sockets
}
