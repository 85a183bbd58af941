// SPDX-License-Identifier: MIT OR Apache-2.0
// The stations whose frames the bridge has carried from one of the two members to the other.
// bridge.c learns them, and redirect.c takes the frames between them ahead of the bridge.

#pragma once

#include "pulse.h"

#define SECOND 1000000000ULL
#define VLAN_ID 0xfff

// A station that moves away in silence is cut off for this long. A bridge takes 15 s at best.
#define STATION_LIFETIME (10 * SECOND)

struct station {
	__u64 seen;
	__u32 member, shortcut;
};

// The loader sets the number of entries.
struct map stations SEC("maps") = {BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct station), 1, 0};

// An address's six bytes, then the VLAN's two.
static __always_inline __u64 station_key(const void *address, __u16 vlan)
{
	union {
		__u64 word;
		__u16 halves[4];
	} key;

	__builtin_memcpy(key.halves, address, 6);
	key.halves[3] = vlan & VLAN_ID;
	return key.word;
}
