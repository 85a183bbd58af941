// SPDX-License-Identifier: GPL-2.0
/* Lock-free mailboxes from the senders to the arbiter.
 *
 * A mailbox is chosen by the socket, or by the flow if there is none, and
 * never by the CPU. So a flow has one queue wherever its sender runs.
 */
#include <linux/hash.h>
#include <linux/ipv6.h>
#include <net/inet_sock.h>
#include <net/sock.h>

#include "fairwire.h"

/* More than a socket's default buffer holds, so that it blocks first. */
#define FW_MAILBOX_LIMIT	512
/* Packets that a scan takes from one mailbox, and after which it ends. */
#define FW_MAILBOX_QUOTA	32
#define FW_SCAN_QUOTA		256
/* An empty mailbox stays active for up to this many scans, so that steady
 * senders only ever read the bitmap.
 */
#define FW_SWEEP_SCANS		256

static unsigned int fw_socket_index(const struct sock *sk)
{
	return hash_ptr(sk, FW_MAILBOX_BITS);
}

/* The ports tell a socket from an earlier one at the same address. */
static unsigned long fw_socket_id(const struct sock *sk)
{
	return (unsigned long)sk ^ (__force u32)sk->sk_portpair;
}

/* Whether NET_XMIT_DROP would reach the program as ENOBUFS. */
static bool fw_socket_hears_drops(const struct sock *sk)
{
	if (!sk_fullsock(sk) || sk->sk_type == SOCK_STREAM)
		return false;

#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6) {
#ifdef inet6_test_bit
		if (inet6_test_bit(RECVERR6, sk))
#else
		if (inet6_sk(sk)->recverr)
#endif
			return true;
	}
#endif
	if (sk->sk_family != AF_INET && sk->sk_family != AF_INET6)
		return sk->sk_family == AF_PACKET;
#ifdef inet_test_bit
	return inet_test_bit(RECVERR, sk);
#else
	return inet_sk(sk)->recverr;
#endif
}

static bool fw_mailbox_take_report(struct fw_mailbox *box, const struct sock *sk)
{
	unsigned long id = READ_ONCE(box->dropped);

	if (likely(!id) || !sk || id != fw_socket_id(sk) ||
	    cmpxchg(&box->dropped, id, 0) != id)
		return false;

	atomic_long_inc(&box->reported);
	return true;
}

/* Returns a NET_XMIT code. The caller wakes the arbiter. */
int fw_mailbox_post(struct fw_mailboxes *m, struct sk_buff *skb,
		    struct sk_buff **to_free)
{
	unsigned int i = skb->sk ? fw_socket_index(skb->sk) :
				   hash_32(skb_get_hash(skb), FW_MAILBOX_BITS);
	struct fw_mailbox *box = &m->box[i];
	int ret = NET_XMIT_SUCCESS;

	/* An error must mean that the packet was not sent. A socket that would
	 * not pass the error on keeps its packet and is told of congestion,
	 * which makes TCP slow down.
	 */
	if (fw_mailbox_take_report(box, skb->sk)) {
		if (fw_socket_hears_drops(skb->sk))
			goto refuse;
		ret = NET_XMIT_CN;
	}

	if (unlikely(atomic_inc_return(&box->count) > FW_MAILBOX_LIMIT)) {
		atomic_dec(&box->count);
		atomic_long_inc(&box->full);
		goto refuse;
	}

	/* llist_add() is a full barrier, and pairs with fw_mailbox_retire(). */
	llist_add(&skb->ll_node, &box->packets);
	if (!test_bit(i, m->active))
		set_bit(i, m->active);
	return ret;

refuse:
	atomic_inc(&box->refused);
	__qdisc_drop(skb, to_free);
	return NET_XMIT_DROP;
}

/* Leaves word of a dropped packet for the next send on its socket. */
void fw_mailbox_report(struct fw_mailboxes *m, const struct sk_buff *skb)
{
	if (skb->sk)
		WRITE_ONCE(m->box[fw_socket_index(skb->sk)].dropped,
			   fw_socket_id(skb->sk));
}

static void fw_mailbox_retire(struct fw_mailboxes *m, unsigned int i)
{
	clear_bit(i, m->active);
	/* Either a sender sees the bit clear, or its packet is seen here. */
	smp_mb__after_atomic();
	if (!llist_empty(&m->box[i].packets))
		set_bit(i, m->active);
}

static int fw_mailbox_take(struct fw_mailboxes *m, unsigned int i,
			   struct sk_buff_head *batch)
{
	struct llist_node *node = m->taken[i];
	struct fw_mailbox *box = &m->box[i];
	int n;

	if (!node) {
		if (llist_empty(&box->packets))
			return 0;
		node = llist_reverse_order(llist_del_all(&box->packets));
	}

	for (n = 0; node && n < FW_MAILBOX_QUOTA; n++) {
		struct sk_buff *skb = llist_entry(node, struct sk_buff, ll_node);

		node = node->next;
		__skb_queue_tail(batch, skb);
	}
	m->taken[i] = node;
	atomic_sub(n, &box->count);
	return n;
}

/* Takes from the active mailboxes in turn. The batch stays empty only if all
 * of them are.
 */
void fw_mailboxes_collect(struct fw_mailboxes *m, struct sk_buff_head *batch)
{
	bool sweep = ++m->scans % FW_SWEEP_SCANS == 0;
	unsigned long i;

	for_each_set_bit_wrap(i, m->active, FW_MAILBOXES, m->cursor) {
		if (!fw_mailbox_take(m, i, batch) && sweep)
			fw_mailbox_retire(m, i);
		if (skb_queue_len(batch) >= FW_SCAN_QUOTA) {
			m->cursor = (i + 1) % FW_MAILBOXES;
			break;
		}
	}
}

void fw_mailboxes_purge(struct fw_mailboxes *m)
{
	struct sk_buff_head batch;
	unsigned int i;

	__skb_queue_head_init(&batch);
	for (i = 0; i < FW_MAILBOXES; i++) {
		while (fw_mailbox_take(m, i, &batch))
			__skb_queue_purge(&batch);
		m->box[i].dropped = 0;
	}
}

/* Adds up the counters. Returns the packets refused since the last call. */
u32 fw_mailboxes_count(struct fw_mailboxes *m, struct tc_fairwire_xstats *stats)
{
	struct fw_mailbox *box;
	u32 refused = 0;

	for (box = m->box; box < m->box + FW_MAILBOXES; box++) {
		stats->mailbox_full += atomic_long_read(&box->full);
		stats->drops_reported += atomic_long_read(&box->reported);
		refused += atomic_xchg(&box->refused, 0);
	}
	return refused;
}
