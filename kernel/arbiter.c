// SPDX-License-Identifier: GPL-2.0
/* One round of the arbiter: collect, run the child, release at the link's rate. */
#include "fairwire.h"

/* The fewest packets that a round may release. */
#define FW_RELEASE_QUOTA	64U
/* How often a spinning arbiter asks a child that is holding packets back. */
#define FW_ASK_NS		(2 * NSEC_PER_USEC)

static void fw_enter_child(struct fw_sched *q)
{
	spin_lock(fw_tree_lock(q));
	q->in_child = true;
}

static void fw_leave_child(struct fw_sched *q)
{
	q->in_child = false;
	spin_unlock(fw_tree_lock(q));
}

/* Moves packets from the mailboxes to the child, and returns how many. */
static unsigned int fw_collect(struct fw_sched *q)
{
	struct sk_buff *skb, *next, *dropped = NULL;
	struct sk_buff_head batch;
	unsigned int collected;

	__skb_queue_head_init(&batch);
	fw_mailboxes_collect(&q->mailboxes, &batch);
	collected = skb_queue_len(&batch);
	if (!collected)
		return 0;

	fw_enter_child(q);
	while ((skb = __skb_dequeue(&batch))) {
		int ret;

		fw_link_measure(q, skb);
		ret = q->root->enqueue(skb, q->root, &q->to_free);

		/* The victims need not include this packet. What a filter or
		 * netem takes is silent, as it is under any qdisc.
		 */
		skb_list_walk_safe(q->to_free, skb, next) {
			if (!(ret & (__NET_XMIT_STOLEN | __NET_XMIT_BYPASS)))
				fw_mailbox_report(&q->mailboxes, skb);
			__qdisc_drop(skb, &dropped);
		}
		q->to_free = NULL;
	}
	fw_leave_child(q);

	kfree_skb_list_reason(dropped, SKB_DROP_REASON_QDISC_DROP);
	q->ask_at = 0;
	return collected;
}

static unsigned int fw_queue_of(const struct net_device *dev, struct sk_buff *skb)
{
	unsigned int queues = READ_ONCE(dev->real_num_tx_queues);

	/* The device may have shrunk, or a filter may have chosen badly. */
	if (unlikely(skb_get_queue_mapping(skb) >= queues))
		skb_set_queue_mapping(skb, skb_get_queue_mapping(skb) % queues);
	return skb_get_queue_mapping(skb);
}

/* Moves packets from the child to the outlets, and returns how many. It stops
 * at the first full outlet, so that the backlog stays where it is scheduled.
 */
static unsigned int fw_release(struct fw_sched *q, u64 now, unsigned int quota)
{
	struct Qdisc *root = q->root;
	unsigned int released = 0;

	if (now < q->ask_at || now < q->link.free_at ||
	    (q->blocked && fw_outlet_full(q->blocked)))
		return 0;
	q->blocked = NULL;

	fw_enter_child(q);
	while (released < quota && now >= q->link.free_at && !q->blocked) {
		struct sk_buff *skb = root->dequeue(root);
		unsigned int i;

		if (!skb) {
			q->ask_at = qdisc_qlen(root) ? now + FW_ASK_NS : FW_NEVER;
			q->link.idle = true;
			break;
		}
		if (q->settings.rate)
			fw_link_charge(q, skb, now);

		i = fw_queue_of(qdisc_dev(root), skb);
		__set_bit(i, q->busy);
		if (!fw_outlet_add(&q->outlets[i], skb))
			q->blocked = &q->outlets[i];
		released++;
	}
	fw_leave_child(q);
	return released;
}

/* Has every outlet served that can be. Returns whether this thread served one. */
static bool fw_serve(struct fw_sched *q)
{
	unsigned int i, dispatchers = q->settings.dispatchers;
	bool served = false;

	for_each_set_bit(i, q->busy, fw_queues(q)) {
		struct fw_outlet *out = &q->outlets[i];

		fw_outlet_stage(out);
		if (!fw_outlet_due(out)) {
			if (!atomic_read(&out->held))
				__clear_bit(i, q->busy);
		} else if (dispatchers) {
			fw_thread_wake(&q->threads[1 + i % dispatchers]);
		} else {
			fw_outlet_transmit(out);
			served = true;
		}
	}
	return served;
}

/* Returns whether there was work. The last round before a sleep is given a
 * @deadline to fill in; if that round finds none, whatever brings work before
 * the deadline also wakes the arbiter.
 */
bool fw_arbitrate(struct fw_thread *thread, u64 now, u64 *deadline)
{
	struct fw_sched *q = thread->q;
	unsigned int quota, released;
	bool worked;

	/* Releasing as much as was collected keeps the child from overflowing
	 * while the link has room.
	 */
	quota = fw_collect(q);
	worked = quota;
	quota = max(quota, FW_RELEASE_QUOTA);

	/* Being asked is what makes the child set its watchdog. */
	if (deadline)
		q->ask_at = 0;

	do {
		released = fw_release(q, now, quota);
		worked |= fw_serve(q) || released;
		quota -= released;
	} while (released && quota);

	if (deadline && now < q->link.free_at)
		*deadline = q->link.free_at;
	return worked;
}
