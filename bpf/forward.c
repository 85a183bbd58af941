// SPDX-License-Identifier: MIT OR Apache-2.0
// The baseline of `fairwire bench wait xdp`: an IPv4 forwarder that never leaves the kernel.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct prefix {
	__u32 length;
	__be32 address;
};

// The value is the index of the interface to send on.
struct {
	__u32 type, key_size, value_size, max_entries, flags;
} routes SEC("maps") = {BPF_MAP_TYPE_LPM_TRIE, sizeof(struct prefix), sizeof(__u32), 1024,
			BPF_F_NO_PREALLOC};

SEC("xdp")
int forward(struct xdp_md *context)
{
	struct ethhdr *ethernet = (void *)(long)context->data;
	struct iphdr *ip = (void *)(ethernet + 1);

	if ((void *)(ip + 1) > (void *)(long)context->data_end ||
	    ethernet->h_proto != bpf_htons(ETH_P_IP) || ip->ttl <= 1)
		return XDP_DROP;

	struct prefix destination = {32, ip->daddr};
	__u32 *interface = bpf_map_lookup_elem(&routes, &destination);

	if (!interface)
		return XDP_DROP;

	__u32 sum = ip->check + bpf_htons(0x100);

	ip->check = sum + (sum >= 0xffff);
	ip->ttl--;
	__builtin_memcpy(ethernet->h_dest, "\2\0\0\0\0\4", ETH_ALEN);
	__builtin_memcpy(ethernet->h_source, "\2\0\0\0\0\3", ETH_ALEN);
	return bpf_redirect(*interface, 0);
}

// A veth takes redirected frames only if its peer runs a program too.
SEC("xdp")
int accept(void)
{
	return XDP_PASS;
}

char licence[] SEC("license") = "MIT OR Apache-2.0";
