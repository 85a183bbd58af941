// SPDX-License-Identifier: MIT OR Apache-2.0
// The heartbeat of one direction, which crates/port/src/heartbeat.rs writes.

#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// A map declared without BTF keeps the object the same from one clang to the next.
struct map {
	__u32 type, key_size, value_size, max_entries, flags;
};

// An array that the daemon maps into its own memory.
#define SHARED(value, entries) {BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(value), entries, BPF_F_MMAPABLE}

struct pulse {
	// Frames are taken until the monotonic clock reads this.
	__u64 alive_until;
	// The interface that they are handed to.
	__u64 tap;
	// In a bridge, the member that they arrive on.
	__u64 source;
	// Zero while every frame must cross the bridge. Stations learnt under another value are void.
	__u64 shortcut;
	// The bridge's own address.
	__u64 bridge;
};

struct map pulse SEC("maps") = SHARED(struct pulse, 1);

// Without CAP_PERFMON, Linux 6.1 refuses a second short write to a word of the stack. So a value is
// put together in registers, and goes to the stack in whole words.
#define ON_STACK(name, value)                                                  \
	__u64 name[(sizeof(value) + 7) / 8], name##_words[sizeof(name) / 8] = {}; \
	__builtin_memcpy(name##_words, &(value), sizeof(value));               \
	for (unsigned word = 0; word < sizeof(name) / 8; word++)               \
		((volatile __u64 *)name)[word] = name##_words[word]

static __always_inline void *entry(struct map *array, __u32 index)
{
	ON_STACK(key, index);
	return bpf_map_lookup_elem(array, key);
}

static __always_inline int is_alive(const struct pulse *state)
{
	return bpf_ktime_get_coarse_ns() < state->alive_until;
}
