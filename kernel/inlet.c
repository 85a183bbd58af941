// SPDX-License-Identifier: GPL-2.0
/* The qdisc that the stack finds on each transmit queue.
 *
 * After an enqueue, the stack tries the run bit of a lockless qdisc and never
 * waits for it. With an inlet for each queue, as under mq, senders on
 * different queues do not share even that cache line.
 */
#include <linux/module.h>
#include <net/sock.h>

#include "fairwire.h"

struct fw_inlet {
	struct fw_sched *q;	/* NULL once the root is gone */
};

static struct fw_inlet *fw_inlet(struct Qdisc *sch)
{
	return qdisc_priv(sch);
}

/* For a socket that remembers no queue, XPS picks by the sending CPU, and a
 * flow on two queues could overtake itself. Pick again, as if from a CPU that
 * depends only on the flow.
 */
static void fw_inlet_keep_queue(struct Qdisc *sch, struct sk_buff *skb)
{
#ifdef CONFIG_XPS
	struct net_device *dev = qdisc_dev(sch);
	const struct net_device_ops *ops = dev->netdev_ops;
	u16 queue;

	if (!rcu_access_pointer(dev->xps_maps[XPS_CPUS]) ||
	    sch->dev_queue->sb_dev || !skb->sk || sk_tx_queue_get(skb->sk) >= 0)
		return;

	skb->sender_cpu = 1 + reciprocal_scale(skb_get_hash(skb), nr_cpu_ids);
	queue = ops->ndo_select_queue ? ops->ndo_select_queue(dev, skb, NULL) :
					netdev_pick_tx(dev, skb, NULL);
	skb_set_queue_mapping(skb, queue);
#endif
}

static int fw_inlet_enqueue(struct sk_buff *skb, struct Qdisc *sch,
			    struct sk_buff **to_free)
{
	struct fw_sched *q = fw_inlet(sch)->q;

	if (unlikely(current == READ_ONCE(fw_arbiter(q)->task) && q->in_child)) {
		/* netem puts a duplicate in at the top, with the list that the
		 * arbiter gave it. Anything else is a filter's action sending
		 * the packet round in a loop.
		 */
		if (to_free == &q->to_free)
			return q->root->enqueue(skb, q->root, to_free);
		return qdisc_drop(skb, q->root, to_free);
	}

	fw_inlet_keep_queue(sch, skb);
	return fw_mailbox_post(&q->mailboxes, skb, to_free);
}

/* The stack calls this after an enqueue, when the driver wakes a queue, and
 * when the child's watchdog fires. Each is work for the arbiter.
 */
static struct sk_buff *fw_inlet_dequeue(struct Qdisc *sch)
{
	/* This call also answers any that found the inlet running. */
	if (test_bit(__QDISC_STATE_MISSED, &sch->state))
		clear_bit(__QDISC_STATE_MISSED, &sch->state);

	fw_thread_wake(fw_arbiter(fw_inlet(sch)->q));
	return NULL;
}

static void fw_inlet_reset(struct Qdisc *sch)
{
	struct fw_sched *q = fw_inlet(sch)->q;

	if (!q)
		return;

	/* While active, a reset means that the device has given up this queue,
	 * and whoever transmits on it will empty its outlet.
	 */
	if (fw_active(q))
		fw_thread_wake(fw_arbiter(q));
	else if (sch == q->outlets[0].inlet)
		qdisc_reset(q->root);
}

static const struct Qdisc_ops fw_inlet_ops = {
	.id		= "fairwire_inlet",
	.priv_size	= sizeof(struct fw_inlet),
	.static_flags	= TCQ_F_NOLOCK,
	.enqueue	= fw_inlet_enqueue,
	.dequeue	= fw_inlet_dequeue,
	.reset		= fw_inlet_reset,
	.owner		= THIS_MODULE,
};

struct Qdisc *fw_inlet_create(struct fw_sched *q, struct netdev_queue *txq,
			      struct netlink_ext_ack *extack)
{
	struct Qdisc *inlet;

	inlet = qdisc_create_dflt(txq, &fw_inlet_ops, TC_H_ROOT, extack);
	if (inlet)
		fw_inlet(inlet)->q = q;
	return inlet;
}

/* Drops the root's reference. The queue's own may outlast the root, though
 * only while the device is deactivated.
 */
void fw_inlet_put(struct Qdisc *inlet)
{
	fw_inlet(inlet)->q = NULL;
	qdisc_put(inlet);
}
