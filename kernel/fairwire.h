/* SPDX-License-Identifier: GPL-2.0 */
/* A qdisc that runs another qdisc on a thread of its own, after PSPAT.
 *
 * A packet passes through:
 *
 * 1. an inlet (inlet.c), the lockless qdisc that the stack finds on each
 *    transmit queue;
 * 2. its sender's mailbox (mailbox.c);
 * 3. the child qdisc, which only the arbiter runs (arbiter.c), at the link's
 *    rate (link.c);
 * 4. the outlet of its transmit queue (outlet.c), from which the arbiter or a
 *    dispatcher hands it to the driver.
 *
 * tc sees only the root (root.c), with one class that holds the child.
 *
 * The tree lock. Every qdisc of the tree belongs to transmit queue 0, so the
 * lock that tc and the child's timers take is that of inlet 0. The arbiter
 * holds it to run the child. Senders never take it.
 *
 * Teardown. A thread touches packets only in an RCU section in which it found
 * the qdisc active. dev_deactivate() waits for a grace period before it resets
 * the inlets, so by then senders and threads have left and the reset owns
 * every packet.
 *
 * Settings change under RTNL, while no thread runs.
 */
#ifndef _FAIRWIRE_H
#define _FAIRWIRE_H

#include <linux/llist.h>
#include <linux/netdevice.h>
#include <linux/skbuff.h>
#include <net/pkt_sched.h>
#include <net/sch_generic.h>

#include "pkt_fairwire.h"

#define FW_MAILBOX_BITS	8
#define FW_MAILBOXES	BIT(FW_MAILBOX_BITS)
#define FW_NEVER	U64_MAX

struct fw_sched;

struct fw_mailbox {
	struct llist_head packets;	/* newest first */
	atomic_t count;			/* includes those in fw_mailboxes.taken */
	unsigned long dropped;		/* the socket that is owed a report, or 0 */
	atomic_long_t full;
	atomic_long_t reported;
	atomic_t refused;		/* drops that the root has yet to count */
} ____cacheline_aligned_in_smp;

struct fw_mailboxes {
	struct fw_mailbox box[FW_MAILBOXES];
	/* Set for every mailbox that has packets, and for a while after. */
	DECLARE_BITMAP(active, FW_MAILBOXES);

	/* The arbiter's own. */
	struct llist_node *taken[FW_MAILBOXES] ____cacheline_aligned_in_smp;
	unsigned int cursor;
	unsigned int scans;
};

struct fw_outlet {
	struct netdev_queue *txq;
	struct Qdisc *inlet;

	/* The arbiter's own: what it is releasing now. */
	struct sk_buff_head batch;
	int batch_bytes;
	int room;

	/* Handed over, under staged.lock. */
	struct sk_buff_head staged ____cacheline_aligned_in_smp;
	int staged_bytes;
	atomic_t held;			/* staged_bytes + taken_bytes */

	/* The transmitting thread's own. */
	struct sk_buff_head taken ____cacheline_aligned_in_smp;
	struct sk_buff_head ready;	/* segmented and checksummed */
	int taken_bytes;
};

struct fw_thread {
	struct task_struct *sleeper;	/* the task while it needs waking */
	struct task_struct *task;
	struct fw_sched *q;
} ____cacheline_aligned_in_smp;

struct fw_link {
	struct psched_ratecfg rate;
	u64 free_at;			/* when the next packet may leave */
	u64 fraction;			/* of a nanosecond, scaled by rate.shift */
	bool idle;
};

struct fw_sched {
	struct Qdisc *root;
	struct Qdisc *child;
	struct fw_outlet *outlets;	/* one for each transmit queue */
	unsigned long *busy;		/* the outlets that may hold packets */
	struct qdisc_size_table __rcu *table;	/* the last that the root had */
	struct tc_fairwire_settings settings;

	/* The arbiter, then the dispatchers. */
	struct fw_thread threads[1 + FAIRWIRE_MAX_DISPATCHERS];
	struct fw_mailboxes mailboxes;

	/* The arbiter's own. */
	struct fw_link link;
	struct fw_outlet *blocked;	/* nothing is released until it has room */
	u64 ask_at;			/* when the child may have a packet again */
	struct sk_buff *to_free;
	bool in_child;
};

static inline struct fw_thread *fw_arbiter(struct fw_sched *q)
{
	return &q->threads[0];
}

/* The number of inlets and outlets, of which the device may use fewer. */
static inline unsigned int fw_queues(const struct fw_sched *q)
{
	return qdisc_dev(q->root)->num_tx_queues;
}

static inline spinlock_t *fw_tree_lock(const struct fw_sched *q)
{
	return qdisc_lock(q->outlets[0].inlet);
}

static inline bool fw_active(const struct fw_sched *q)
{
	const struct Qdisc *inlet = q->outlets[0].inlet;

	return rcu_access_pointer(inlet->dev_queue->qdisc) == inlet;
}

struct Qdisc *fw_inlet_create(struct fw_sched *q, struct netdev_queue *txq,
			      struct netlink_ext_ack *extack);
void fw_inlet_put(struct Qdisc *inlet);

int fw_mailbox_post(struct fw_mailboxes *m, struct sk_buff *skb,
		    struct sk_buff **to_free);
void fw_mailbox_report(struct fw_mailboxes *m, const struct sk_buff *skb);
void fw_mailboxes_collect(struct fw_mailboxes *m, struct sk_buff_head *batch);
void fw_mailboxes_purge(struct fw_mailboxes *m);
u32 fw_mailboxes_count(struct fw_mailboxes *m, struct tc_fairwire_xstats *stats);

void fw_link_init(struct fw_link *link, u64 bits_per_second);
void fw_link_keep_table(struct fw_sched *q);
void fw_link_measure(const struct fw_sched *q, struct sk_buff *skb);
void fw_link_charge(struct fw_sched *q, const struct sk_buff *skb, u64 now);

bool fw_arbitrate(struct fw_thread *thread, u64 now, u64 *deadline);

void fw_outlet_init(struct fw_outlet *out, struct netdev_queue *txq);
bool fw_outlet_add(struct fw_outlet *out, struct sk_buff *skb);
void fw_outlet_stage(struct fw_outlet *out);
bool fw_outlet_full(const struct fw_outlet *out);
bool fw_outlet_due(const struct fw_outlet *out);
void fw_outlet_transmit(struct fw_outlet *out);
void fw_outlet_purge(struct fw_outlet *out);
bool fw_dispatch(struct fw_thread *thread);

int fw_threads_restart(struct fw_sched *q,
		       const struct tc_fairwire_settings *settings);
void fw_threads_stop(struct fw_sched *q);
void fw_thread_wake(struct fw_thread *thread);

#endif
