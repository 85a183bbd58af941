// SPDX-License-Identifier: GPL-2.0
/* Two network cards joined by a cable, which warn when a qdisc misuses them.
 *
 * Unlike veth they have short rings that stop their queues, byte queue limits,
 * a doorbell that xmit_more defers, and no offloads. Each queue has a speed of
 * its own, so a flow that is spread over two arrives out of order.
 */
#include <linux/etherdevice.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>

#define QUEUES		4
#define RING		8
#define PERIOD_NS	(500 * NSEC_PER_USEC)
#define BUSY_EVERY	97

static unsigned int packets[QUEUES], ring_stops[QUEUES], limit_stops[QUEUES];
module_param_array(packets, uint, NULL, 0444);
module_param_array(ring_stops, uint, NULL, 0444);
module_param_array(limit_stops, uint, NULL, 0444);

/* Under the transmit queue's lock. */
struct ring {
	struct sk_buff_head skbs;
	unsigned int announced;
	unsigned int calls;
	bool in_burst;
	struct netdev_queue *txq;
	struct hrtimer timer;
};

struct nic {
	struct ring rings[QUEUES];
};

static struct net_device *nics[2];

static enum hrtimer_restart ring_complete(struct hrtimer *timer)
{
	struct ring *ring = container_of(timer, struct ring, timer);
	struct net_device *peer = nics[ring->txq->dev == nics[0]];

	__netif_tx_lock(ring->txq, smp_processor_id());
	for (; ring->announced; ring->announced--) {
		struct sk_buff *skb = __skb_dequeue(&ring->skbs);

		netdev_tx_completed_queue(ring->txq, 1, skb->len);
		skb_orphan(skb);
		skb_set_queue_mapping(skb, 0);
		dev_forward_skb(peer, skb);
	}
	if (skb_queue_len(&ring->skbs) < RING)
		netif_tx_wake_queue(ring->txq);
	__netif_tx_unlock(ring->txq);
	return HRTIMER_NORESTART;
}

static void ring_doorbell(struct ring *ring, unsigned int index)
{
	if (!ring->announced)
		hrtimer_start(&ring->timer, (index + 1) * PERIOD_NS, HRTIMER_MODE_REL_SOFT);
	ring->announced = skb_queue_len(&ring->skbs);
	ring->in_burst = false;
}

static netdev_tx_t nic_xmit(struct sk_buff *skb, struct net_device *dev)
{
	unsigned int i = skb_get_queue_mapping(skb);
	struct nic *nic = netdev_priv(dev);
	struct ring *ring = &nic->rings[i];

	WARN_ONCE(ring->txq->xmit_lock_owner != smp_processor_id(), "queue not locked");
	WARN_ONCE(netif_tx_queue_stopped(ring->txq), "ring is full");
	WARN_ONCE(netif_xmit_stopped(ring->txq) && !ring->in_burst, "queue is over its limit");
	WARN_ONCE(skb_is_gso(skb) || skb->ip_summed == CHECKSUM_PARTIAL, "no offloads");

	if (++ring->calls % BUSY_EVERY == 0) {
		ring_doorbell(ring, i);
		return NETDEV_TX_BUSY;
	}

	__skb_queue_tail(&ring->skbs, skb);
	netdev_tx_sent_queue(ring->txq, skb->len);
	if (skb_queue_len(&ring->skbs) == RING)
		netif_tx_stop_queue(ring->txq);

	dev->stats.tx_packets++;
	if (dev == nics[0]) {
		packets[i]++;
		if (netif_tx_queue_stopped(ring->txq))
			ring_stops[i]++;
		else if (netif_xmit_stopped(ring->txq))
			limit_stops[i]++;
	}

	ring->in_burst = true;
	if (!netdev_xmit_more() || netif_tx_queue_stopped(ring->txq))
		ring_doorbell(ring, i);
	return NETDEV_TX_OK;
}

static int nic_open(struct net_device *dev)
{
	netif_tx_start_all_queues(dev);
	return 0;
}

static int nic_stop(struct net_device *dev)
{
	struct nic *nic = netdev_priv(dev);
	struct ring *ring;

	for (ring = nic->rings; ring < nic->rings + QUEUES; ring++) {
		hrtimer_cancel(&ring->timer);
		WARN_ONCE(ring->in_burst, "the doorbell was never rung");
		__skb_queue_purge(&ring->skbs);
		ring->announced = 0;
		netdev_tx_reset_queue(ring->txq);
	}
	return 0;
}

static const struct net_device_ops nic_ops = {
	.ndo_open		= nic_open,
	.ndo_stop		= nic_stop,
	.ndo_start_xmit		= nic_xmit,
	.ndo_set_mac_address	= eth_mac_addr,
};

static struct net_device *nic_alloc(const char *name)
{
	struct net_device *dev;
	struct nic *nic;
	unsigned int i;

	dev = alloc_netdev_mqs(sizeof(*nic), name, NET_NAME_PREDICTABLE, ether_setup, QUEUES, 1);
	if (!dev)
		return NULL;

	dev->netdev_ops = &nic_ops;
	eth_hw_addr_random(dev);
	nic = netdev_priv(dev);
	for (i = 0; i < QUEUES; i++) {
		struct ring *ring = &nic->rings[i];

		__skb_queue_head_init(&ring->skbs);
		ring->txq = netdev_get_tx_queue(dev, i);
		hrtimer_init(&ring->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
		ring->timer.function = ring_complete;
	}
	return dev;
}

static void testnic_remove(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(nics); i++)
		if (nics[i] && nics[i]->reg_state == NETREG_REGISTERED)
			unregister_netdev(nics[i]);
	for (i = 0; i < ARRAY_SIZE(nics); i++)
		if (nics[i])
			free_netdev(nics[i]);
}

static int __init testnic_init(void)
{
	int err = -ENOMEM;

	nics[0] = nic_alloc("near");
	nics[1] = nic_alloc("far");
	if (nics[0] && nics[1])
		err = register_netdev(nics[0]) ?: register_netdev(nics[1]);
	if (err)
		testnic_remove();
	return err;
}

module_init(testnic_init);
module_exit(testnic_remove);

MODULE_DESCRIPTION("Network cards for testing qdiscs");
MODULE_LICENSE("GPL");
