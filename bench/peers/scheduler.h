/* An rte_sched with its shapers opened wide, in which a flow is one best-effort queue. */
#ifndef SCHEDULER_H
#define SCHEDULER_H

#include "peer.h"

#include <rte_sched.h>

/* Bytes per second: over 1000 Mpps at PACKET_BYTES plus framing. */
#define LINE_RATE UINT64_C(100000000000)
#define BUCKET_BYTES UINT64_C(1000000000)
#define PERIOD_MS 10

/* A scheduler with room for `population` packets. */
static inline struct rte_sched_port *make_scheduler(unsigned flows, unsigned flows_per_pipe,
						    unsigned population, int socket)
{
	unsigned pipes = rte_align32pow2((flows + flows_per_pipe - 1) / flows_per_pipe);
	/* Ample room for a flow's share of the population. */
	unsigned depth = RTE_MIN(RTE_MAX(8 * (population / flows), 32u), 32768u);

	struct rte_sched_pipe_params pipe = {
		.tb_rate = LINE_RATE,
		.tb_size = BUCKET_BYTES,
		.tc_rate[RTE_SCHED_TRAFFIC_CLASS_BE] = LINE_RATE,
		.tc_period = PERIOD_MS,
		.tc_ov_weight = 1,
		.wrr_weights = {1, 1, 1, 1},
	};
	struct rte_sched_subport_profile_params profile = {
		.tb_rate = LINE_RATE,
		.tb_size = BUCKET_BYTES,
		.tc_period = PERIOD_MS,
	};
	struct rte_sched_subport_params subport = {
		.n_pipes_per_subport_enabled = pipes,
		.qsize[RTE_SCHED_TRAFFIC_CLASS_BE] = rte_align32pow2(depth),
		.pipe_profiles = &pipe,
		.n_pipe_profiles = 1,
		.n_max_pipe_profiles = 1,
	};
	struct rte_sched_port_params params = {
		.name = "peer",
		.socket = socket,
		.rate = LINE_RATE,
		.mtu = 1522,
		.frame_overhead = RTE_SCHED_FRAME_OVERHEAD_DEFAULT,
		.n_subports_per_port = 1,
		.subport_profiles = &profile,
		.n_subport_profiles = 1,
		.n_max_subport_profiles = 1,
		.n_pipes_per_subport = pipes,
	};

	for (unsigned tc = 0; tc < RTE_SCHED_TRAFFIC_CLASSES_PER_PIPE; tc++)
		profile.tc_rate[tc] = LINE_RATE;

	struct rte_sched_port *port = rte_sched_port_config(&params);

	REQUIRE(port && rte_sched_subport_config(port, 0, &subport, 0) == 0,
		"cannot configure the scheduler");
	for (unsigned p = 0; p < pipes; p++)
		REQUIRE(rte_sched_pipe_config(port, 0, p, 0) == 0, "cannot configure pipe %u", p);
	/* Oversubscription control would cost time and throttle the pipes. */
	REQUIRE(rte_sched_subport_tc_ov_config(port, 0, false) == 0,
		"cannot disable oversubscription control");
	return port;
}

/* Each flow's classification, computed once so that tagging is a single store. */
static inline struct rte_mbuf_sched *make_flow_tags(struct rte_sched_port *port, unsigned flows,
						    unsigned flows_per_pipe, int socket)
{
	struct rte_mbuf sample;
	struct rte_mbuf_sched *flow_tags =
		rte_calloc_socket(NULL, flows, sizeof(*flow_tags), 0, socket);

	REQUIRE(flow_tags, "out of memory");
	for (unsigned f = 0; f < flows; f++) {
		rte_sched_port_pkt_write(port, &sample, 0, f / flows_per_pipe,
					 RTE_SCHED_TRAFFIC_CLASS_BE, f % flows_per_pipe,
					 RTE_COLOR_GREEN);
		flow_tags[f] = sample.hash.sched;
	}
	return flow_tags;
}

static inline void enqueue_all(struct rte_sched_port *port, struct rte_mbuf **packets, unsigned n)
{
	REQUIRE(rte_sched_port_enqueue(port, packets, n) == (int)n,
		"the scheduler dropped a packet");
}

/* Takes `want` of the queued packets: one call may stop early with packets left. */
static inline unsigned dequeue_burst(struct rte_sched_port *port, struct rte_mbuf **packets,
				     unsigned want)
{
	unsigned n = 0;

	while (n < want)
		n += rte_sched_port_dequeue(port, packets + n, want - n);
	return n;
}

#endif /* SCHEDULER_H */
