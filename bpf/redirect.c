// SPDX-License-Identifier: MIT OR Apache-2.0
// Hands every frame to the AF_XDP socket of the queue that it arrived on.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// A map declared without BTF keeps the object the same from one clang to the next.
// The loader sets the number of entries to the number of receive queues.
struct {
	__u32 type, key_size, value_size, max_entries, flags;
} sockets SEC("maps") = {BPF_MAP_TYPE_XSKMAP, sizeof(__u32), sizeof(__u32), 1, 0};

static __always_inline int to_socket(struct xdp_md *context)
{
	return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
}

SEC("xdp")
int redirect(struct xdp_md *context)
{
	return to_socket(context);
}

// Drivers take a jumbo MTU only with a program that declares that it copes with fragments.
SEC("xdp.frags")
int redirect_jumbo(struct xdp_md *context)
{
	return to_socket(context);
}

char licence[] SEC("license") = "MIT OR Apache-2.0";
