// SPDX-License-Identifier: MIT OR Apache-2.0
// Takes the frames that a bridge is about to send from one member to another.
//
// By then the bridge has learnt from the frame, filtered it, and made the copies for the host and
// for other members, so all of that is the same whether or not the daemon is alive.

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include "stations.h"

static __always_inline void learn(struct __sk_buff *frame, const struct pulse *state)
{
	__u64 address = 0;

	if (bpf_skb_load_bytes(frame, ETH_ALEN, &address, ETH_ALEN))
		return;
	__u64 key = station_key(&address, frame->vlan_present ? frame->vlan_tci : 0);
	struct station *known = bpf_map_lookup_elem(&stations, &key);
	struct station now = {bpf_ktime_get_coarse_ns(), frame->ingress_ifindex, state->shortcut};

	if (now.member != state->source) {
		if (known)
			bpf_map_delete_elem(&stations, &key);
	} else if (known) {
		*known = now;
	} else {
		ON_STACK(value, now);
		bpf_map_update_elem(&stations, &key, value, BPF_ANY);
	}
}

// At the egress of the member that the frames leave by.
SEC("classifier")
int transit(struct __sk_buff *frame)
{
	struct pulse *state = entry(&pulse, 0);

	// The host's frames, and the daemon's, have arrived on no interface.
	if (!state || !frame->ingress_ifindex)
		return TC_ACT_UNSPEC;
	if (state->shortcut)
		learn(frame, state);
	if (frame->ingress_ifindex != state->source || !is_alive(state))
		return TC_ACT_UNSPEC;
	return bpf_redirect(state->tap, BPF_F_INGRESS);
}

// At the ingress of the TAP. The daemon's packet socket has its copy, and the host must get none.
SEC("classifier")
int consume(void)
{
	return TC_ACT_STOLEN;
}

char licence[] SEC("license") = "Dual MIT/GPL";
