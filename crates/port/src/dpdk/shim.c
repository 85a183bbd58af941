/* What Rust cannot call in DPDK: inline functions, and structures that change between releases.
 * shim.rs declares each function. Those that can fail return a negative errno. */
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

/* As in shim.rs. */
#define RECEIVE_BURST 32
#define SEND_BURST 64

/* A frame's bytes, and the mbuf that they are in. */
struct view {
	struct rte_mbuf *mbuf; /* NULL if they are elsewhere */
	uint8_t *data;         /* NULL if they are in parts, or shared */
	uint32_t len;
};

struct device {
	uint16_t port;
	uint16_t created_queues; /* those that its arguments asked for */
	uint16_t most_queues;
	uint16_t most_send_queues;
	bool can_spread;
};

static struct rte_mempool *mbufs;
static pthread_key_t enrolment;

static void withdraw(void *unused __rte_unused)
{
	rte_thread_unregister();
}

/* Only a thread that DPDK knows gets a cache of mbufs. Any other still works, more slowly. */
static inline void enrol(void)
{
	static __thread bool has_tried;

	if (likely(has_tried))
		return;
	has_tried = true;
	if (rte_lcore_id() == LCORE_ID_ANY && rte_thread_register() == 0)
		pthread_setspecific(enrolment, &enrolment);
}

int fairwire_dpdk_start(int count, char **arguments)
{
	int error = pthread_key_create(&enrolment, withdraw);

	if (error)
		return -error;
	rte_openlog_stream(stderr);
	if (rte_eal_init(count, arguments) < 0)
		return -(rte_errno ? rte_errno : EINVAL);
	return 0;
}

int fairwire_dpdk_find(const char *name, struct device *device)
{
	struct rte_dev_iterator matches;
	struct rte_eth_dev_info info;
	int error = rte_eth_iterator_init(&matches, name);

	if (error)
		return -ENODEV;
	device->port = rte_eth_iterator_next(&matches);
	rte_eth_iterator_cleanup(&matches);
	if (device->port == RTE_MAX_ETHPORTS)
		return -ENODEV;
	error = rte_eth_dev_info_get(device->port, &info);
	device->created_queues = info.nb_rx_queues;
	device->most_queues = info.max_rx_queues;
	device->most_send_queues = info.max_tx_queues;
	device->can_spread = info.flow_type_rss_offloads != 0;
	return error;
}

/* A heap of transparent huge pages, as a NUMA node's number. On small pages DPDK starts each mbuf
 * on a page of its own, so that all their headers compete for one set of the CPU's cache. */
static int transparent_heap(uint32_t mbuf_count)
{
	const size_t page = RTE_PGSIZE_2M, per_mbuf = RTE_MBUF_DEFAULT_BUF_SIZE + 512;
	const size_t pages = mbuf_count * per_mbuf / page + 4;
	char *memory = aligned_alloc(page, pages * page);
	rte_iova_t addresses[pages];

	if (!memory)
		return SOCKET_ID_ANY;
	madvise(memory, pages * page, MADV_HUGEPAGE);
	for (size_t i = 0; i < pages; i++)
		addresses[i] = (uintptr_t)memory + i * page;
	if (rte_malloc_heap_create("fairwire") == 0 &&
	    rte_malloc_heap_memory_add("fairwire", memory, pages * page, addresses, pages, page) == 0)
		return rte_malloc_heap_get_socket("fairwire");
	free(memory);
	return SOCKET_ID_ANY;
}

/* Makes the one pool of mbufs, in the memory that is nearest to `port` if there is room.
 * A stack hands out the mbufs that are still in the CPU's cache. DPDK's usual ring would go through
 * all of them in turn, and most are there only for a backlog. */
int fairwire_dpdk_make_mbufs(uint32_t count, uint32_t cached, uint16_t port, bool is_private)
{
	const bool is_transparent = is_private && !rte_eal_has_hugepages();
	const int nodes[] = {is_transparent ? transparent_heap(count) : rte_eth_dev_socket_id(port),
			     SOCKET_ID_ANY};
	const char *kinds[] = {"stack", NULL};

	for (unsigned i = 0; !mbufs && i < 4; i++)
		mbufs = rte_pktmbuf_pool_create_by_ops("fairwire", count, cached, 0,
						       RTE_MBUF_DEFAULT_BUF_SIZE, nodes[i % 2],
						       kinds[i / 2]);
	return mbufs ? 0 : -rte_errno;
}

/* `slots` holds the wanted sizes of the receiving and sending rings, and gets the real ones. */
int fairwire_dpdk_open(uint16_t port, uint16_t queues, uint16_t send_queues, uint16_t mtu,
		       uint16_t slots[2])
{
	const int node = rte_eth_dev_socket_id(port);
	struct rte_eth_conf conf = {.rxmode.mtu = mtu};
	struct rte_eth_dev_info info;
	int error = rte_eth_dev_info_get(port, &info);

	if (error)
		return error;
	conf.rx_adv_conf.rss_conf.rss_hf =
		info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);
	if (queues > 1 && conf.rx_adv_conf.rss_conf.rss_hf)
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	else
		conf.rx_adv_conf.rss_conf.rss_hf = 0;
	if (mtu + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN >
	    RTE_MBUF_DEFAULT_DATAROOM) {
		conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
		conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	}

	error = rte_eth_dev_configure(port, queues, send_queues, &conf);
	if (!error)
		error = rte_eth_dev_adjust_nb_rx_tx_desc(port, &slots[0], &slots[1]);
	for (uint16_t queue = 0; !error && queue < queues; queue++)
		error = rte_eth_rx_queue_setup(port, queue, slots[0], node, NULL, mbufs);
	for (uint16_t queue = 0; !error && queue < send_queues; queue++)
		error = rte_eth_tx_queue_setup(port, queue, slots[1], node, NULL);
	if (!error)
		error = rte_eth_dev_start(port);
	/* Some drivers fail with -1, which is no errno. */
	if (error)
		return error == -1 ? -EIO : error;
	error = rte_eth_promiscuous_enable(port);
	/* A virtual device may have no filter to open. */
	return error == -ENOTSUP ? 0 : error;
}

void fairwire_dpdk_close(uint16_t port)
{
	if (rte_eth_dev_stop(port) == 0)
		rte_eth_dev_close(port);
}

bool fairwire_dpdk_is_down(uint16_t port)
{
	struct rte_eth_link link;

	return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_DOWN;
}

uint64_t fairwire_dpdk_missed(uint16_t port)
{
	struct rte_eth_stats stats;

	return rte_eth_stats_get(port, &stats) == 0 ? stats.imissed : 0;
}

uint16_t fairwire_dpdk_receive(uint16_t port, uint16_t queue, struct view views[RECEIVE_BURST])
{
	struct rte_mbuf *burst[RECEIVE_BURST];

	enrol();

	const uint16_t count = rte_eth_rx_burst(port, queue, burst, RECEIVE_BURST);

	for (uint16_t i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = burst[i];
		uint8_t *data = rte_pktmbuf_mtod(mbuf, uint8_t *);
		bool is_whole = mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf) &&
				rte_mbuf_refcnt_read(mbuf) == 1;

		rte_prefetch0(data);
		views[i] = (struct view){mbuf, is_whole ? data : NULL, mbuf->pkt_len};
	}
	return count;
}

/* Copies all of a frame, whatever its parts. */
void fairwire_dpdk_read(const struct rte_mbuf *mbuf, uint8_t *to, uint32_t len)
{
	const void *from = rte_pktmbuf_read(mbuf, 0, len, to);

	if (from && from != to)
		memcpy(to, from, len);
}

void fairwire_dpdk_free(struct rte_mbuf **burst, uint32_t count)
{
	enrol();
	rte_pktmbuf_free_bulk(burst, count);
}

static struct rte_mbuf *copy(const uint8_t *data, uint32_t len)
{
	struct rte_mbuf *first = NULL;

	for (uint32_t done = 0; done < len;) {
		struct rte_mbuf *part = rte_pktmbuf_alloc(mbufs);

		if (!part) {
			rte_pktmbuf_free(first);
			return NULL;
		}
		part->pkt_len = part->data_len = RTE_MIN(len - done, rte_pktmbuf_tailroom(part));
		memcpy(rte_pktmbuf_mtod(part, void *), data + done, part->data_len);
		done += part->data_len;
		/* A frame of 64 kB has 32 parts, so the chain is never too long. */
		if (first)
			rte_pktmbuf_chain(first, part);
		else
			first = part;
	}
	return first;
}

/* Sends up to SEND_BURST frames from the front, and returns how many. Their mbufs go with them. */
uint16_t fairwire_dpdk_send(uint16_t port, uint16_t queue, const struct view *views, uint16_t count)
{
	struct rte_mbuf *burst[SEND_BURST];
	uint16_t ready, sent;

	enrol();
	for (ready = 0; ready < count; ready++) {
		const struct view *view = &views[ready];
		struct rte_mbuf *mbuf = view->mbuf;

		if (likely(mbuf)) {
			mbuf->data_off = view->data - (uint8_t *)mbuf->buf_addr;
			mbuf->pkt_len = mbuf->data_len = view->len;
		} else if (!(mbuf = copy(view->data, view->len))) {
			break;
		}
		burst[ready] = mbuf;
	}
	sent = ready ? rte_eth_tx_burst(port, queue, burst, ready) : 0;
	for (uint16_t i = sent; i < ready; i++)
		if (!views[i].mbuf)
			rte_pktmbuf_free(burst[i]);
	return sent;
}
