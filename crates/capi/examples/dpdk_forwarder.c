/*
 * A DPDK forwarder between two ports, until SIGINT or SIGTERM. Where it would have
 *
 *	for (;;)
 *		for (port = 0; port < PORTS; port++)
 *			forward(&ways[port]);
 *
 * on a core at 100%, it hands forward() to a runner, which sleeps as long as the rings allow.
 *
 *	dpdk_forwarder --no-huge --no-pci --vdev net_tap0 --vdev net_tap1
 */
#define _GNU_SOURCE
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <fairwire.h>

enum { PORTS = 2, BURST = 32, DESCRIPTORS = 2048, MBUFS = 16383, CACHE = 256 };

struct way {
	uint16_t from, to;
	uint64_t sent, refused;
};

static size_t forward(void *context, uint64_t now)
{
	static _Thread_local bool known;
	struct way *way = context;
	struct rte_mbuf *mbufs[BURST];

	(void)now;
	/* Only a thread that DPDK knows gets a cache of the pool. Others work, more slowly. */
	if (!known)
		rte_thread_register();
	known = true;

	uint16_t received = rte_eth_rx_burst(way->from, 0, mbufs, BURST);
	uint16_t sent = received ? rte_eth_tx_burst(way->to, 0, mbufs, received) : 0;

	rte_pktmbuf_free_bulk(mbufs + sent, received - sent);
	way->sent += sent;
	way->refused += received - sent;
	return received;
}

/* Returns the size of the port's receive ring. */
static uint16_t open_port(uint16_t port, struct rte_mempool *pool)
{
	const struct rte_eth_conf conf = {0};
	uint16_t rx = DESCRIPTORS, tx = DESCRIPTORS;

	if (rte_eth_dev_configure(port, 1, 1, &conf) < 0 ||
	    rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx, &tx) < 0 ||
	    rte_eth_rx_queue_setup(port, 0, rx, rte_eth_dev_socket_id(port), NULL, pool) < 0 ||
	    rte_eth_tx_queue_setup(port, 0, tx, rte_eth_dev_socket_id(port), NULL) < 0 ||
	    rte_eth_dev_start(port) < 0)
		errx(1, "cannot start port %u", port);
	rte_eth_promiscuous_enable(port);
	return rx;
}

int main(int argc, char **argv)
{
	struct way ways[PORTS] = {{.from = 0, .to = 1}, {.from = 1, .to = 0}};
	fairwire_queue queues[PORTS];
	fairwire_runner *runner;
	cpu_set_t cpus;
	sigset_t stops;
	uint64_t cpu_time;
	int caught;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);

	/* DPDK pins this thread to one CPU, and the runner's threads would inherit that. */
	sched_getaffinity(0, sizeof(cpus), &cpus);
	if (rte_eal_init(argc, argv) < 0)
		errx(1, "cannot start DPDK: %s", rte_strerror(rte_errno));
	sched_setaffinity(0, sizeof(cpus), &cpus);

	if (rte_eth_dev_count_avail() != PORTS)
		errx(1, "give DPDK exactly %d ports", PORTS);
	struct rte_mempool *pool = rte_pktmbuf_pool_create("frames", MBUFS, CACHE, 0,
							   RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	if (!pool)
		errx(1, "cannot make the pool: %s", rte_strerror(rte_errno));
	for (int port = 0; port < PORTS; port++)
		queues[port] = (fairwire_queue){
			.context = &ways[port],
			.poll = forward,
			.burst = BURST,
			.capacity = open_port(port, pool),
		};

	uint64_t start = fairwire_now();

	if (fairwire_runner_start(queues, PORTS, NULL, &runner) < 0)
		errx(1, "%s", fairwire_last_error());
	sigwait(&stops, &caught);
	fairwire_runner_cpu_time(runner, &cpu_time);
	fairwire_runner_stop(runner);

	printf("percent of a core %.1f\n", 100.0 * cpu_time / (fairwire_now() - start));
	for (int port = 0; port < PORTS; port++) {
		printf("from port %d sent %" PRIu64 "\n", port, ways[port].sent);
		printf("from port %d refused %" PRIu64 "\n", port, ways[port].refused);
		rte_eth_dev_stop(port);
		rte_eth_dev_close(port);
	}
	return rte_eal_cleanup() < 0;
}
