// SPDX-License-Identifier: MIT OR Apache-2.0
// Hands what a host sends on an interface to a TAP, and lets the daemon's own frames through.
// Its other half is crates/port/src/egress.

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include "pulse.h"

#define SOCK_STREAM 1
#define SENDER_BITS 12
#define MOST_MARKS 1024

// Each kind has the group bit, which the source address of a frame from elsewhere has not.
enum kind {
	// The note has replaced the interface's own address, which saves reallocating the frame.
	IN_PLACE = 1,
	// The note ends a preamble. That is as long as two addresses, so the TAP puts a VLAN tag, if the
	// frame has one beside it, right after.
	AHEAD = 3,
	AHEAD_OF_TAG = 5,
};

// From `kind` on it is the note, which stands at the offset of a source address.
struct preamble {
	__u32 mark;
	__u8 unused[2];
	__u8 kind;
	// Whether the sender may be held back.
	__u8 may_flood;
	__u32 socket;
};

struct sender {
	// A socket in the upper half, and the TAP's queue for it in the lower.
	__u64 steering;
	// The frames that have gone to queue zero.
	__u64 unsteered;
};

struct daemon {
	__u64 sockets[2];
	// The marks of the frames that it is sending: how many are used, of how many.
	__u64 used, count;
	// The interface's own address.
	__u64 address;
};

struct map senders SEC("maps") = SHARED(struct sender, 1 << SENDER_BITS);
struct map daemon SEC("maps") = SHARED(struct daemon, 1);
struct map marks SEC("maps") = SHARED(__u64, MOST_MARKS);

// This runs inside the daemon's system call, so its frames come in order.
static __always_inline void restore_mark(struct __sk_buff *frame, struct daemon *own)
{
	// A frame that another filter sent round an ifb has its mark already.
	if (own->used >= own->count || frame->ingress_ifindex)
		return;
	__u64 *mark = entry(&marks, own->used++);

	if (mark)
		frame->mark = *mark;
}

// TCP slows down by itself when its class drops or marks.
static __always_inline int may_flood(struct __sk_buff *frame)
{
	struct bpf_sock *socket = frame->sk;

	if (socket)
		socket = bpf_sk_fullsock(socket);
	return socket && socket->type != SOCK_STREAM;
}

// Tells the daemon of a frame.
static __always_inline int annotate(struct __sk_buff *frame, struct preamble preamble, __u64 own)
{
	__u64 source = 0;

	if (bpf_skb_load_bytes(frame, ETH_ALEN, &source, ETH_ALEN))
		return -1;
	if (source == own && !preamble.mark)
		preamble.kind = IN_PLACE;
	else
		preamble.kind = frame->vlan_present ? AHEAD_OF_TAG : AHEAD;

	ON_STACK(bytes, preamble);
	if (preamble.kind == IN_PLACE)
		return bpf_skb_store_bytes(frame, ETH_ALEN, (char *)bytes + ETH_ALEN, ETH_ALEN, 0);
	return bpf_skb_change_head(frame, sizeof(preamble), 0) ||
	       bpf_skb_store_bytes(frame, 0, bytes, sizeof(preamble), 0);
}

SEC("classifier")
int divert(struct __sk_buff *frame)
{
	struct pulse *state = entry(&pulse, 0);
	struct daemon *own = entry(&daemon, 0);
	__u64 cookie = bpf_get_socket_cookie(frame);

	if (!state || !own)
		return TC_ACT_UNSPEC;
	// Unlike a mark, a cookie can be neither forged nor changed on the way.
	if (cookie == own->sockets[0] || cookie == own->sockets[1]) {
		restore_mark(frame, own);
		return TC_ACT_UNSPEC;
	}
	if (!is_alive(state))
		return TC_ACT_UNSPEC;

	struct preamble preamble = {frame->mark, {}, 0, may_flood(frame), cookie};
	// The daemon finds the same index.
	__u32 index = preamble.socket * 0x9e3779b9 >> (32 - SENDER_BITS);
	struct sender *sender = preamble.may_flood ? entry(&senders, index) : 0;
	__u32 queue = 0;

	if (sender) {
		__u64 steering = *(volatile __u64 *)&sender->steering;

		// The kernel ignores a queue unless its whole register is in range.
		if (steering >> 32 == preamble.socket)
			queue = steering & 0xff;
		if (!queue)
			__sync_fetch_and_add(&sender->unsteered, 1);
	}
	if (annotate(frame, preamble, own->address))
		return TC_ACT_SHOT;
	frame->queue_mapping = queue;
	return bpf_redirect(state->tap, 0);
}

// Without this, the TAP would choose a queue by the flow's hash.
SEC("socket")
int steer(struct __sk_buff *frame)
{
	return frame->queue_mapping;
}

char licence[] SEC("license") = "Dual MIT/GPL";
