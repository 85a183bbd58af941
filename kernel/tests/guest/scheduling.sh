# shellcheck shell=bash
# The child's classes, filters, timers and statistics, and the link's rate.
#
# The probe's frames have 250 bytes, or 274 on the wire.
declare -A got

# A slow machine cannot overload a fast link, so the link is slower at each try.
split_is_ten_to_one() {
    local pps=$((400 / ${try:?} ** 2 + 20))
    fairwire kernel near --rate $((pps * 274 * 8))bit &&
        probe overload "${FAR_END[@]}" --offer $((2 * pps)) --count 330 &&
        holds "${got[packets1]} * 10 >= ${got[packets2]} * 90" &&
        holds "${got[packets1]} * 10 <= ${got[packets2]} * 110"
}

backlog_is() {
    holds "$(statistic qdisc 1: backlog) == $1"
}

# Starts again with empty queues.
drain() {
    ip -batch - <<<"link set near down
        link set near up
        $NEIGHBOURS"
    eventually grep -Ex 'up|unknown' /sys/class/net/near/operstate
}

afresh() {
    "$@" || { drain && false; }
}

# overload_is_split KIND HEAVY LIGHT [SETTING...]
overload_is_split() {
    veth "${@:4}"
    classes "$1" "$2" "$3"
    within_tries afresh split_is_ten_to_one
    holds "$(statistic class 2:1 sent) >= 295 && $(statistic qdisc 2: dropped) > 0"
}

test_qfq_splits_an_overload_ten_to_one() {
    overload_is_split qfq 'weight 10 maxpkt 512' 'weight 1 maxpkt 512'
}

test_drr_splits_an_overload_ten_to_one_through_dispatchers() {
    overload_is_split drr 'quantum 2500' 'quantum 250' --dispatchers 2
}

# flow_runs_at FLOW PPS
flow_runs_at() {
    holds "${got[mean$1]} * 100 <= $2 * 110" &&
        holds "${got[median$1]} * 100 >= $2 * 95 && ${got[median$1]} * 100 <= $2 * 105"
}

htb_rates_hold() {
    probe overload "${FAR_END[@]}" --offer 200 --count 300 && flow_runs_at 1 100 && flow_runs_at 2 50
}

test_htb_holds_its_classes_to_their_rates() {
    veth
    classes htb 'rate 200kbit burst 1k cburst 1k' 'rate 100kbit burst 1k cburst 1k'
    within_tries afresh htb_rates_hold
}

link_runs_at() {
    probe overload "${FAR_END[@]}" --flows 1 --offer 100 --count 80 && flow_runs_at 1 "$1"
}

test_the_link_rate_counts_ethernets_overhead() {
    veth --rate 109.6kbit
    within_tries afresh link_runs_at 50
}

test_the_link_rate_follows_a_size_table() {
    veth
    # With the overhead, a frame takes 8 cells of 53 bytes.
    tc qdisc replace dev near root handle 3: stab linklayer atm overhead 100 fairwire
    fairwire kernel near --rate 169.6kbit
    within_tries afresh link_runs_at 50
}

# With no sender to wake the arbiter, only the child's watchdog can release these.
test_the_childs_timer_wakes_the_arbiter() {
    veth
    child netem delay 300ms
    probe udp "${FAR_END[@]}" --flows 1 --count 3
}

counts_agree() {
    holds "$(statistic qdisc 1: sent) == $1 && $(statistic qdisc 2: sent) == $1" && backlog_is 0
}

# The targets are so long that a slow machine causes no drop.
test_other_qdiscs_carry_and_count_traffic() {
    local kind
    veth
    for kind in 'fq_codel target 100s interval 100s' 'cake interplanetary' fq pfifo_fast \
        'tbf rate 20mbit burst 10k limit 1m'; do
        tc qdisc delete dev near root
        attach
        # shellcheck disable=SC2086
        child $kind
        probe udp "${FAR_END[@]}" --count 50
        counts_agree 150
    done
}

# cake splits large segments, and tells the qdiscs above it to mend their counts.
test_cake_shapes_tcp() {
    veth
    child cake bandwidth 20mbit interplanetary
    tcp_is_intact
    eventually backlog_is 0
}

test_netem_duplicates_each_packet_once() {
    veth
    child netem duplicate 100%
    probe burst "$NOBODY" --count 10
    eventually counts_agree 20
}

test_a_filter_that_loops_is_cut_short() {
    veth
    classes drr 'quantum 1514'
    tc filter add dev near parent 2: protocol ip prio 2 u32 match u32 0 0 \
        action mirred egress redirect dev near
    probe burst "$NOBODY" --count 10
    eventually no_sockets
    holds "$(statistic qdisc 1: dropped) == 10"
}
