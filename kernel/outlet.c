// SPDX-License-Identifier: GPL-2.0
/* Released packets on their way to one transmit queue.
 *
 * The arbiter fills an outlet, and one thread empties it. The stack's own
 * sch_direct_xmit() is not open to modules.
 */
#include "fairwire.h"

/* The most that waits outside the child for one queue, but for one packet. */
#define FW_OUTLET_BYTES	(64 << 10)

void fw_outlet_init(struct fw_outlet *out, struct netdev_queue *txq)
{
	out->txq = txq;
	__skb_queue_head_init(&out->batch);
	skb_queue_head_init(&out->staged);
	__skb_queue_head_init(&out->taken);
	__skb_queue_head_init(&out->ready);
}

/* The bytes that the queue takes before its byte queue limit stops it. */
static int fw_txq_room(const struct netdev_queue *txq)
{
#ifdef CONFIG_BQL
	/* A driver without byte queue limits never counts. */
	if (READ_ONCE(txq->dql.num_queued))
		return min(dql_avail(&txq->dql), FW_OUTLET_BYTES);
#endif
	return FW_OUTLET_BYTES;
}

static bool fw_txq_retired(const struct netdev_queue *txq)
{
	return txq - txq->dev->_tx >= READ_ONCE(txq->dev->real_num_tx_queues);
}

static int fw_outlet_room(const struct fw_outlet *out)
{
	if (netif_xmit_frozen_or_stopped(out->txq))
		return 0;
	return fw_txq_room(out->txq) - atomic_read(&out->held);
}

/* Adds a packet to the arbiter's batch. Returns whether more would fit. */
bool fw_outlet_add(struct fw_outlet *out, struct sk_buff *skb)
{
	if (skb_queue_empty(&out->batch))
		out->room = fw_outlet_room(out);

	out->batch_bytes += skb->len;
	__skb_queue_tail(&out->batch, skb);
	return out->batch_bytes < out->room;
}

/* Hands the arbiter's batch over. */
void fw_outlet_stage(struct fw_outlet *out)
{
	if (skb_queue_empty(&out->batch))
		return;

	spin_lock(&out->staged.lock);
	skb_queue_splice_tail_init(&out->batch, &out->staged);
	out->staged_bytes += out->batch_bytes;
	atomic_add(out->batch_bytes, &out->held);
	spin_unlock(&out->staged.lock);
	out->batch_bytes = 0;
}

/* An empty outlet is never full: only a transmission raises a limit of 0. */
bool fw_outlet_full(const struct fw_outlet *out)
{
	return atomic_read(&out->held) && fw_outlet_room(out) <= 0;
}

/* Whether fw_outlet_transmit() has something to do. */
bool fw_outlet_due(const struct fw_outlet *out)
{
	return atomic_read(&out->held) &&
	       (!netif_xmit_frozen_or_stopped(out->txq) || fw_txq_retired(out->txq));
}

static void fw_outlet_take(struct fw_outlet *out)
{
	spin_lock_bh(&out->staged.lock);
	skb_queue_splice_tail_init(&out->staged, &out->taken);
	out->taken_bytes += out->staged_bytes;
	out->staged_bytes = 0;
	spin_unlock_bh(&out->staged.lock);
}

static void fw_outlet_finish(struct fw_outlet *out)
{
	atomic_sub(out->taken_bytes, &out->held);
	out->taken_bytes = 0;
}

void fw_outlet_purge(struct fw_outlet *out)
{
	fw_outlet_take(out);
	__skb_queue_purge(&out->taken);
	__skb_queue_purge(&out->ready);
	fw_outlet_finish(out);
}

/* Does in software what the device cannot, such as segmentation. */
static void fw_outlet_validate(struct fw_outlet *out)
{
	struct sk_buff *skb, *next;
	struct sk_buff_head segs;
	bool again = false;

	__skb_queue_head_init(&segs);
	while (!again && (skb = __skb_dequeue(&out->taken))) {
		skb = validate_xmit_skb_list(skb, out->txq->dev, &again);
		skb_list_walk_safe(skb, skb, next)
			__skb_queue_tail(&segs, skb);

		/* IPsec offload asks to see a packet again while it is busy. */
		if (unlikely(again))
			skb_queue_splice(&segs, &out->taken);
		else
			skb_queue_splice_tail_init(&segs, &out->ready);
	}
}

/* Gives the driver as much as the byte queue limit allows. A driver that was
 * promised more rings its doorbell only if it stops the queue itself, so
 * nothing else may cut the burst short.
 */
static void fw_outlet_burst(struct fw_outlet *out)
{
	struct netdev_queue *txq = out->txq;
	struct net_device *dev = txq->dev;
	int room = fw_txq_room(txq);
	bool more = !skb_queue_empty(&out->ready);

	while (more && !netif_tx_queue_stopped(txq)) {
		struct sk_buff *skb = __skb_dequeue(&out->ready);

		room -= skb->len;
		more = room > 0 && !skb_queue_empty(&out->ready);
		if (dev_nit_active(dev))
			dev_queue_xmit_nit(skb, dev);

		if (unlikely(!dev_xmit_complete(netdev_start_xmit(skb, dev, txq, more)))) {
			__skb_queue_head(&out->ready, skb);
			break;
		}
	}
}

static bool fw_outlet_drained(const struct fw_outlet *out)
{
	return skb_queue_empty(&out->taken) && skb_queue_empty(&out->ready);
}

void fw_outlet_transmit(struct fw_outlet *out)
{
	struct netdev_queue *txq = out->txq;
	struct net_device *dev = txq->dev;

	if (unlikely(fw_txq_retired(txq))) {
		fw_outlet_purge(out);
		return;
	}

	if (fw_outlet_drained(out))
		fw_outlet_take(out);
	fw_outlet_validate(out);

	HARD_TX_LOCK(dev, txq, smp_processor_id());
	if (!netif_xmit_frozen_or_stopped(txq))
		fw_outlet_burst(out);
	HARD_TX_UNLOCK(dev, txq);

	if (fw_outlet_drained(out))
		fw_outlet_finish(out);
}

/* One round of a dispatcher. Returns whether there was work. */
bool fw_dispatch(struct fw_thread *thread)
{
	struct fw_sched *q = thread->q;
	bool worked = false;
	unsigned int i;

	for (i = thread - &q->threads[1]; i < fw_queues(q); i += q->settings.dispatchers) {
		if (fw_outlet_due(&q->outlets[i])) {
			fw_outlet_transmit(&q->outlets[i]);
			worked = true;
		}
	}

	/* The arbiter may be waiting for room. */
	if (worked)
		fw_thread_wake(fw_arbiter(q));
	return worked;
}
