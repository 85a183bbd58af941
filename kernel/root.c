// SPDX-License-Identifier: GPL-2.0
/* The qdisc that tc sees: its settings, its statistics and its one class. */
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <net/netlink.h>
#include <net/pkt_cls.h>

#include "fairwire.h"

#define FW_CLASS	1

/* The state is too large for the qdisc's own allocation. */
struct fw_root {
	struct fw_sched *q;
};

static struct fw_root *fw_root(struct Qdisc *sch)
{
	return qdisc_priv(sch);
}

/* Only the arbiter enqueues and dequeues here, under the tree lock. */
static int fw_enqueue(struct sk_buff *skb, struct Qdisc *sch,
		      struct sk_buff **to_free)
{
	struct Qdisc *child = fw_root(sch)->q->child;
	unsigned int len = qdisc_pkt_len(skb);
	int ret = child->enqueue(skb, child, to_free);

	if (likely(ret == NET_XMIT_SUCCESS))
		qdisc_update_stats_at_enqueue(sch, len);
	else if (net_xmit_drop_count(ret))
		qdisc_qstats_drop(sch);
	return ret;
}

static struct sk_buff *fw_dequeue(struct Qdisc *sch)
{
	struct sk_buff *skb = qdisc_dequeue_peeked(fw_root(sch)->q->child);

	if (skb)
		qdisc_update_stats_at_dequeue(sch, skb);
	return skb;
}

static const struct nla_policy fw_policy[TCA_FAIRWIRE_MAX + 1] = {
	[TCA_FAIRWIRE_RATE]		= { .type = NLA_U64 },
	[TCA_FAIRWIRE_CPU]		= NLA_POLICY_MIN(NLA_S32, FAIRWIRE_ANY_CPU),
	[TCA_FAIRWIRE_DISPATCHERS]	= NLA_POLICY_MAX(NLA_U32, FAIRWIRE_MAX_DISPATCHERS),
};

static int fw_parse(struct tc_fairwire_settings *settings, struct nlattr *opt,
		    struct netlink_ext_ack *extack)
{
	struct nlattr *tb[TCA_FAIRWIRE_MAX + 1];
	int err;

	/* Like tc, libraries leave NLA_F_NESTED off TCA_OPTIONS. */
	err = nla_parse(tb, TCA_FAIRWIRE_MAX, nla_data(opt), nla_len(opt),
			fw_policy, extack);
	if (err)
		return err;

	if (tb[TCA_FAIRWIRE_RATE]) {
		settings->rate = nla_get_u64(tb[TCA_FAIRWIRE_RATE]);
		if (settings->rate && settings->rate < FAIRWIRE_MIN_RATE) {
			NL_SET_ERR_MSG_MOD(extack, "The rate is below 1kbit");
			return -ERANGE;
		}
	}
	if (tb[TCA_FAIRWIRE_CPU]) {
		int cpu = nla_get_s32(tb[TCA_FAIRWIRE_CPU]);

		if (cpu != FAIRWIRE_ANY_CPU && (cpu >= nr_cpu_ids || !cpu_online(cpu))) {
			NL_SET_ERR_MSG_MOD(extack, "The CPU is not online");
			return -ENXIO;
		}
		settings->cpu = cpu;
	}
	if (tb[TCA_FAIRWIRE_DISPATCHERS])
		settings->dispatchers = nla_get_u32(tb[TCA_FAIRWIRE_DISPATCHERS]);
	return 0;
}

static int fw_change(struct Qdisc *sch, struct nlattr *opt,
		     struct netlink_ext_ack *extack)
{
	struct fw_sched *q = fw_root(sch)->q;
	struct tc_fairwire_settings settings = q->settings;
	int err;

	/* The threads run at high priority, outside any container's limits. */
	if (!capable(CAP_NET_ADMIN)) {
		NL_SET_ERR_MSG_MOD(extack, "Needs CAP_NET_ADMIN in the initial user namespace");
		return -EPERM;
	}

	fw_link_keep_table(q);
	err = opt ? fw_parse(&settings, opt, extack) : 0;
	return err ?: fw_threads_restart(q, &settings);
}

static struct Qdisc *fw_default_child(struct Qdisc *sch,
				      struct netlink_ext_ack *extack)
{
	struct Qdisc *child;

	child = qdisc_create_dflt(sch->dev_queue, &pfifo_qdisc_ops,
				  TC_H_MAKE(sch->handle, FW_CLASS), extack);
	if (child)
		qdisc_hash_add(child, true);
	return child;
}

/* After a failure, the caller has fw_destroy() undo what was done. */
static int fw_init(struct Qdisc *sch, struct nlattr *opt,
		   struct netlink_ext_ack *extack)
{
	struct net_device *dev = qdisc_dev(sch);
	struct fw_sched *q;
	unsigned int i;

	/* A default qdisc has no handle, and is never attached. */
	if (sch->parent != TC_H_ROOT || !sch->handle) {
		NL_SET_ERR_MSG_MOD(extack, "Can only be the root qdisc");
		return -EOPNOTSUPP;
	}

	q = kvzalloc(sizeof(*q), GFP_KERNEL);
	if (!q)
		return -ENOMEM;
	fw_root(sch)->q = q;
	q->root = sch;
	q->settings.cpu = FAIRWIRE_ANY_CPU;

	q->busy = bitmap_zalloc(fw_queues(q), GFP_KERNEL);
	q->outlets = kvcalloc(fw_queues(q), sizeof(*q->outlets), GFP_KERNEL);
	if (!q->busy || !q->outlets)
		return -ENOMEM;

	for (i = 0; i < fw_queues(q); i++) {
		struct fw_outlet *out = &q->outlets[i];

		fw_outlet_init(out, netdev_get_tx_queue(dev, i));
		out->inlet = fw_inlet_create(q, out->txq, extack);
		if (!out->inlet)
			return -ENOMEM;
	}

	q->child = fw_default_child(sch, extack);
	if (!q->child)
		return -ENOMEM;

	return fw_change(sch, opt, extack);
}

static void fw_attach(struct Qdisc *sch)
{
	struct fw_sched *q = fw_root(sch)->q;
	unsigned int i;

	for (i = 0; i < fw_queues(q); i++) {
		struct fw_outlet *out = &q->outlets[i];

		qdisc_refcount_inc(out->inlet);
		qdisc_put(dev_graft_qdisc(out->txq, out->inlet));
	}
}

/* Never called while the qdisc is active. */
static void fw_reset(struct Qdisc *sch)
{
	struct fw_sched *q = fw_root(sch)->q;
	unsigned int i;

	/* The child is the last thing that fw_init() makes. */
	if (!q || !q->child)
		return;

	fw_mailboxes_purge(&q->mailboxes);
	qdisc_reset(q->child);
	for (i = 0; i < fw_queues(q); i++)
		fw_outlet_purge(&q->outlets[i]);
	fw_link_init(&q->link, q->settings.rate);
}

static void fw_destroy(struct Qdisc *sch)
{
	struct fw_sched *q = fw_root(sch)->q;
	unsigned int i;

	if (!q)
		return;

	fw_threads_stop(q);
	qdisc_put(q->child);
	for (i = 0; q->outlets && i < fw_queues(q) && q->outlets[i].inlet; i++)
		fw_inlet_put(q->outlets[i].inlet);
	qdisc_put_stab(rtnl_dereference(q->table));
	kvfree(q->outlets);
	bitmap_free(q->busy);
	kvfree(q);
}

static int fw_dump_stats(struct Qdisc *sch, struct gnet_dump *d)
{
	struct fw_sched *q = fw_root(sch)->q;
	struct tc_fairwire_xstats stats = { .settings = q->settings };
	u32 refused = fw_mailboxes_count(&q->mailboxes, &stats);

	spin_lock_bh(fw_tree_lock(q));
	__qdisc_qstats_drop(sch, refused);
	spin_unlock_bh(fw_tree_lock(q));

	return gnet_stats_copy_app(d, &stats, sizeof(stats));
}

static int fw_graft(struct Qdisc *sch, unsigned long cl, struct Qdisc *new,
		    struct Qdisc **old, struct netlink_ext_ack *extack)
{
	new = new ?: fw_default_child(sch, extack);
	if (!new)
		return -ENOMEM;

	*old = qdisc_replace(sch, new, &fw_root(sch)->q->child);
	return 0;
}

static struct Qdisc *fw_leaf(struct Qdisc *sch, unsigned long cl)
{
	return fw_root(sch)->q->child;
}

/* As under tbf, "parent 1:" names the class too. */
static unsigned long fw_find(struct Qdisc *sch, u32 classid)
{
	return TC_H_MIN(classid) <= FW_CLASS ? FW_CLASS : 0;
}

static void fw_walk(struct Qdisc *sch, struct qdisc_walker *walker)
{
	if (!walker->stop)
		tc_qdisc_stats_dump(sch, FW_CLASS, walker);
}

static int fw_dump_class(struct Qdisc *sch, unsigned long cl,
			 struct sk_buff *skb, struct tcmsg *tcm)
{
	tcm->tcm_handle |= TC_H_MIN(FW_CLASS);
	tcm->tcm_info = fw_leaf(sch, cl)->handle;
	return 0;
}

static const struct Qdisc_class_ops fw_class_ops = {
	.graft		= fw_graft,
	.leaf		= fw_leaf,
	.find		= fw_find,
	.walk		= fw_walk,
	.dump		= fw_dump_class,
};

static struct Qdisc_ops fw_qdisc_ops __read_mostly = {
	.id		= "fairwire",
	.cl_ops		= &fw_class_ops,
	.priv_size	= sizeof(struct fw_root),
	.enqueue	= fw_enqueue,
	.dequeue	= fw_dequeue,
	.peek		= qdisc_peek_dequeued,
	.init		= fw_init,
	.attach		= fw_attach,
	.change		= fw_change,
	.reset		= fw_reset,
	.destroy	= fw_destroy,
	.dump_stats	= fw_dump_stats,
	.owner		= THIS_MODULE,
};

static int __init fw_module_init(void)
{
	return register_qdisc(&fw_qdisc_ops);
}

static void __exit fw_module_exit(void)
{
	unregister_qdisc(&fw_qdisc_ops);
}

module_init(fw_module_init);
module_exit(fw_module_exit);

MODULE_DESCRIPTION("Runs any qdisc on one thread, fed through lock-free mailboxes");
MODULE_LICENSE("GPL");
#ifdef MODULE_ALIAS_NET_SCH
MODULE_ALIAS_NET_SCH("fairwire");
#endif
