// SPDX-License-Identifier: MIT OR Apache-2.0
// Hands every frame to the AF_XDP socket of the queue that it arrived on.
//
// The loader, crates/port/src/xdp/program.rs, fills in the map and the one kernel function.

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define ADDRESS_BYTES 12

struct tag {
	__be16 protocol, control;
};

// A map declared without BTF keeps the object the same from one clang to the next.
// The loader sets the number of entries to the number of receive queues.
struct {
	__u32 type, key_size, value_size, max_entries, flags;
} sockets SEC("maps") = {BPF_MAP_TYPE_XSKMAP, sizeof(__u32), sizeof(__u32), 1, 0};

// No helper has this number. It stands for the kernel's bpf_xdp_metadata_rx_vlan_tag.
static int (*const rx_vlan_tag)(struct xdp_md *, __be16 *, __u16 *) = (void *)0x7fffffff;

SEC("xdp")
int redirect(struct xdp_md *context)
{
	__be16 protocol = 0;
	__u16 control = 0;

	// A veth carries its peer's VLAN tag beside the frame, whatever its own settings.
	if (rx_vlan_tag(context, &protocol, &control) == 0) {
		if (bpf_xdp_adjust_head(context, -(int)sizeof(struct tag)))
			return XDP_DROP;
		char *frame = (char *)(long)context->data;
		struct tag *tag = (struct tag *)(frame + ADDRESS_BYTES);
		if ((char *)(tag + 1) > (char *)(long)context->data_end)
			return XDP_DROP;
		__builtin_memmove(frame, frame + sizeof(*tag), ADDRESS_BYTES);
		*tag = (struct tag){protocol, bpf_htons(control)};
	}
	return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
}

// The kernel lets only programs with a licence that it knows call its functions.
char licence[] SEC("license") = "Dual MIT/GPL";
