// SPDX-License-Identifier: GPL-2.0
/* How long a packet is on the link, and when the link is free again. */
#include <linux/if_arp.h>

#include "fairwire.h"

/* How much lost time a late arbiter makes up for. */
#define FW_CATCH_UP_NS	(10 * NSEC_PER_MSEC)
/* The checksum, the preamble and the gap between frames. */
#define FW_ETH_OVERHEAD	(ETH_FCS_LEN + 8 + 12)
/* Deficit schedulers loop in proportion to a packet's length. */
#define FW_MAX_LEN	(1 << 20)

void fw_link_init(struct fw_link *link, u64 bits_per_second)
{
	const struct tc_ratespec plain = {};

	*link = (struct fw_link){ .idle = true };
	psched_ratecfg_precompute(&link->rate, &plain, bits_per_second / BITS_PER_BYTE);
}

/* A change that brings no size table takes the root's away, and user space
 * cannot read a table back to send it again. So hold on to it first.
 */
void fw_link_keep_table(struct fw_sched *q)
{
	struct qdisc_size_table *table = rtnl_dereference(q->root->stab);

	if (table) {
		table->refcnt++;
		qdisc_put_stab(rcu_replace_pointer(q->table, table, lockdep_rtnl_is_held()));
	}
}

static const struct qdisc_size_table *fw_link_table(const struct fw_sched *q)
{
	return rcu_dereference_bh(q->root->stab) ?: rcu_dereference_bh(q->table);
}

/* Applies the root's size table, of which the stack sees nothing in an inlet. */
void fw_link_measure(const struct fw_sched *q, struct sk_buff *skb)
{
	const struct qdisc_size_table *table = fw_link_table(q);
	const struct tc_sizespec *spec;
	s64 len;

	if (likely(!table))
		return;

	spec = &table->szopts;
	len = clamp_t(s64, (s64)skb->len + spec->overhead, 0, FW_MAX_LEN);
	if (spec->tsize) {
		u32 cell = max_t(s64, len + spec->cell_align, 0) >> spec->cell_log;

		/* Past its end, the table repeats. */
		len = (s64)(cell / spec->tsize) * table->data[spec->tsize - 1] +
		      table->data[cell % spec->tsize];
		len = min_t(s64, len, FW_MAX_LEN) << spec->size_log;
	}
	qdisc_skb_cb(skb)->pkt_len = clamp_t(s64, len, 1, FW_MAX_LEN);
}

static unsigned int fw_link_len(const struct fw_sched *q, const struct sk_buff *skb)
{
	unsigned int len = qdisc_pkt_len(skb);

	if (fw_link_table(q) || qdisc_dev(q->root)->type != ARPHRD_ETHER)
		return len;

	return max_t(unsigned int, len, ETH_ZLEN) +
	       FW_ETH_OVERHEAD * max_t(u16, skb_shinfo(skb)->gso_segs, 1);
}

void fw_link_charge(struct fw_sched *q, const struct sk_buff *skb, u64 now)
{
	struct fw_link *link = &q->link;
	u64 credit = link->idle ? 0 : min_t(u64, now, FW_CATCH_UP_NS);
	u64 scaled = (u64)fw_link_len(q, skb) * link->rate.mult + link->fraction;

	link->free_at = max(link->free_at, now - credit) + (scaled >> link->rate.shift);
	link->fraction = scaled & (BIT_ULL(link->rate.shift) - 1);
	link->idle = false;
}
