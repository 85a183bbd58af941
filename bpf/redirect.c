// SPDX-License-Identifier: MIT OR Apache-2.0
// Hands frames to the AF_XDP socket of the queue that they arrived on.
//
// The loader, crates/port/src/xdp/program.rs, fills in the maps and the one kernel function.

#include <linux/if_ether.h>

#include "stations.h"

#include <bpf/bpf_endian.h>

#define ADDRESS_BYTES 12

struct tag {
	__be16 protocol, control;
};

// The loader sets the number of entries to the number of receive queues.
struct map sockets SEC("maps") = {BPF_MAP_TYPE_XSKMAP, sizeof(__u32), sizeof(__u32), 1, 0};

// No helper has this number. It stands for the kernel's bpf_xdp_metadata_rx_vlan_tag.
static int (*const rx_vlan_tag)(struct xdp_md *, __be16 *, __u16 *) = (void *)0x7fffffff;

// A veth carries its peer's VLAN tag beside the frame, whatever its own settings.
// The protocol is zero if there is none.
static __always_inline struct tag stripped_tag(struct xdp_md *context)
{
	__be16 protocol = 0;
	__u16 control = 0;

	if (rx_vlan_tag(context, &protocol, &control))
		return (struct tag){};
	return (struct tag){protocol, bpf_htons(control)};
}

static __always_inline int take(struct xdp_md *context, struct tag stripped)
{
	if (stripped.protocol) {
		if (bpf_xdp_adjust_head(context, -(int)sizeof(struct tag)))
			return XDP_DROP;
		char *frame = (char *)(long)context->data;
		struct tag *tag = (struct tag *)(frame + ADDRESS_BYTES);
		if ((char *)(tag + 1) > (char *)(long)context->data_end)
			return XDP_DROP;
		__builtin_memmove(frame, frame + sizeof(*tag), ADDRESS_BYTES);
		*tag = stripped;
	}
	return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
}

// Takes every frame.
SEC("xdp")
int redirect(struct xdp_md *context)
{
	return take(context, stripped_tag(context));
}

static __always_inline struct station *find(__u64 key, const struct pulse *state, __u64 now)
{
	struct station *known = bpf_map_lookup_elem(&stations, &key);

	if (!known || known->shortcut != state->shortcut || now > known->seen + STATION_LIFETIME)
		return 0;
	return known;
}

// On a member of a bridge, takes the frames that are sure to cross to the other member.
SEC("xdp")
int shortcut(struct xdp_md *context)
{
	struct pulse *state = entry(&pulse, 0);
	struct tag stripped = stripped_tag(context), outer = stripped;
	char *frame = (char *)(long)context->data;
	struct tag *first = (struct tag *)(frame + ADDRESS_BYTES);
	__u64 now = bpf_ktime_get_coarse_ns();

	if (!state || !state->shortcut || now >= state->alive_until ||
	    (char *)(first + 1) > (char *)(long)context->data_end ||
	    station_key(frame, 0) == state->bridge)
		return XDP_PASS;
	if (!outer.protocol && (first->protocol == bpf_htons(ETH_P_8021Q) ||
				first->protocol == bpf_htons(ETH_P_8021AD)))
		outer = *first;

	__u16 vlan = bpf_ntohs(outer.control);
	struct station *from = find(station_key(frame + ETH_ALEN, vlan), state, now);

	if (!from)
		return XDP_PASS;
	if (from->member != state->source) {
		from->shortcut = 0;
		return XDP_PASS;
	}
	// Seldom enough that the other direction keeps the entry in its cache.
	if (now > from->seen + SECOND)
		from->seen = now;

	struct station *to = find(station_key(frame, vlan), state, now);

	return to && to->member != state->source ? take(context, stripped) : XDP_PASS;
}

// The kernel lets only programs with a licence that it knows call its functions.
char licence[] SEC("license") = "Dual MIT/GPL";
