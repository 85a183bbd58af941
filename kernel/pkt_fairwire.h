/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What the fairwire qdisc and user space say to each other over rtnetlink. */
#ifndef _PKT_FAIRWIRE_H
#define _PKT_FAIRWIRE_H

#include <linux/types.h>

#define FAIRWIRE_MIN_RATE		1000
#define FAIRWIRE_ANY_CPU		(-1)
#define FAIRWIRE_MAX_DISPATCHERS	64

/* Nested in TCA_OPTIONS. A setting that is left out keeps its value. */
enum {
	TCA_FAIRWIRE_UNSPEC,
	TCA_FAIRWIRE_RATE,		/* u64: bits a second, or 0 for no limit */
	TCA_FAIRWIRE_CPU,		/* s32: the arbiter's CPU */
	TCA_FAIRWIRE_DISPATCHERS,	/* u32: 0 lets the arbiter transmit */
	__TCA_FAIRWIRE_MAX,
};

#define TCA_FAIRWIRE_MAX (__TCA_FAIRWIRE_MAX - 1)

struct tc_fairwire_settings {
	__u64 rate;
	__s32 cpu;
	__u32 dispatchers;
};

/* The settings come back among the statistics, because tc spoils its JSON
 * with a complaint when a qdisc that it does not know dumps options.
 */
struct tc_fairwire_xstats {
	struct tc_fairwire_settings settings;
	__u64 mailbox_full;	/* sends refused for want of room */
	__u64 drops_reported;	/* sends that were told of a drop by the child */
};

#endif
