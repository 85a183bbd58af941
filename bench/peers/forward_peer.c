/*
 * A forwarder on DPDK's rte_sched: receive, classify, schedule, send, on one core.
 *
 * Each class is a pipe, found by one subtraction from the IPv4 destination, which
 * is the least that any classifier could do. The shapers are opened wide, so
 * that the CPU is the only limit. Only packets that the second device takes count.
 *
 * With --scheduler none, packets go straight out: that is what the devices cost.
 */
#include "peer.h"

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_ip.h>

#include "scheduler.h"

#define FIRST_ADDRESS RTE_IPV4(10, 253, 0, 0)
#define DEVICE_BURST 32u

static const char *from = "", *to = "", *kind = "rte_sched";
static unsigned classes = 64;
static unsigned burst = 256;
static unsigned backlog = 1024;
static double seconds = 1;

static void start_device(const char *arguments, uint16_t port, struct rte_mempool *mbufs)
{
	const struct rte_eth_conf conf = {0};

	REQUIRE(rte_dev_probe(arguments) == 0 && rte_eth_dev_configure(port, 1, 1, &conf) == 0 &&
			rte_eth_rx_queue_setup(port, 0, 2048, SOCKET_ID_ANY, NULL, mbufs) == 0 &&
			rte_eth_tx_queue_setup(port, 0, 1024, SOCKET_ID_ANY, NULL) == 0 &&
			rte_eth_dev_start(port) == 0,
		"cannot start %s", arguments);
}

static inline unsigned receive(struct rte_mbuf **packets, const struct rte_mbuf_sched *tags)
{
	unsigned n = 0, more;

	do {
		more = rte_eth_rx_burst(0, 0, packets + n, DEVICE_BURST);
		n += more;
	} while (more == DEVICE_BURST && n + DEVICE_BURST <= burst);

	for (unsigned i = 0; i < n; i++) {
		const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(packets[i], void *);
		const struct rte_ipv4_hdr *ip = (const void *)(ethernet + 1);
		uint32_t class = rte_be_to_cpu_32(ip->dst_addr) - FIRST_ADDRESS;

		REQUIRE(ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) && class < classes,
			"a packet is of no class");
		packets[i]->hash.sched = tags[class];
	}
	return n;
}

int main(int argc, char **argv)
{
	const struct option_spec options[] = {
		{"--from", .text = &from},
		{"--to", .text = &to},
		{"--scheduler", .text = &kind},
		{"--classes", .count = &classes},
		{"--burst", .count = &burst},
		{"--backlog", .count = &backlog},
		{"--seconds", .real = &seconds},
		{0},
	};

	parse_options(argc, argv, options,
		      "--from DEVICE --to DEVICE [--scheduler rte_sched|none]\n"
		      "  [--classes N] [--burst N] [--backlog N] [--seconds S]");

	const bool schedules = strcmp(kind, "none") != 0;

	REQUIRE(!schedules || strcmp(kind, "rte_sched") == 0, "unknown scheduler %s", kind);
	REQUIRE(burst >= DEVICE_BURST && burst <= MAX_BURST, "--burst is from %u to %d",
		DEVICE_BURST, MAX_BURST);
	start_eal(1, NULL);

	int socket = huge_page_heap(128);
	struct rte_mempool *mbufs =
		rte_pktmbuf_pool_create("mbufs", 16384, 512, 0, RTE_MBUF_DEFAULT_BUF_SIZE, socket);

	REQUIRE(mbufs, "cannot allocate mbufs");
	start_device(from, 0, mbufs);
	start_device(to, 1, mbufs);

	struct rte_sched_port *scheduler = make_scheduler(classes, 1, backlog + burst, socket);
	const struct rte_mbuf_sched *tags = make_flow_tags(scheduler, classes, 1, socket);
	struct rte_mbuf *batch[MAX_BURST];
	struct meter meter = meter_start(seconds);
	uint64_t sent = 0;
	unsigned queued = 0;

	while (meter_running(&meter, sent)) {
		unsigned n = receive(batch, tags);

		if (schedules) {
			enqueue_all(scheduler, batch, n);
			queued += n;
			/* rte_sched is faster with a backlog, so it is given one. */
			if (queued < backlog)
				continue;
			n = dequeue_burst(scheduler, batch, RTE_MIN(burst, queued));
			queued -= n;
		}
		REQUIRE(rte_eth_tx_burst(1, 0, batch, n) == n, "the device refused a packet");
		sent += n;
	}

	printf("{\"peer\":\"%s\",\"classes\":%u,\"burst\":%u,\"backlog\":%u,", kind, classes, burst,
	       backlog);
	print_rate(meter.per_second);
	return 0;
}
