//! Longest prefix match in a trie that reads an address a byte at a time.

/// Set in an entry that leads to a node, not a value.
const NODE: u32 = 1 << 31;

/// Each prefix is written out to every entry that it covers, so a search never turns back.
#[derive(Clone)]
pub(crate) struct Trie {
    entries: Vec<u32>,
    root: u32,
}

impl Trie {
    /// A trie of prefixes, each an address, a length in bits and a value. Values are below 2^31, and
    /// `default` is that of an address with no prefix. Of equal prefixes the first wins.
    pub fn new<const N: usize>(mut prefixes: Vec<([u8; N], u8, u32)>, default: u32) -> Self {
        // Shorter prefixes go in first, and longer ones overwrite them.
        prefixes.reverse();
        prefixes.sort_by_key(|&(_, length, _)| length);
        let mut nodes = vec![[default; 256]];
        for (address, length, value) in prefixes {
            let depth = usize::from(length.saturating_sub(1) / 8);
            let mut node = 0;
            for byte in address[..depth].iter().map(|&byte| usize::from(byte)) {
                let entry = nodes[node][byte];
                if entry & NODE == 0 {
                    nodes[node][byte] = NODE | nodes.len() as u32;
                    nodes.push([entry; 256]);
                }
                node = (nodes[node][byte] & !NODE) as usize;
            }
            let span = 256 >> (usize::from(length) - 8 * depth);
            nodes[node][usize::from(address[depth])..][..span].fill(value);
        }
        let mut entries = Vec::new();
        let root = pack(&nodes, 0, &mut entries);
        Self { entries, root }
    }

    #[inline]
    pub fn find<const N: usize>(&self, address: &[u8; N]) -> u32 {
        let mut entry = self.root;
        for &byte in address {
            let (start, unused_bits) = ((entry & !NODE) >> 3, entry & 7);
            entry = self.entries[(start + (u32::from(byte) >> unused_bits)) as usize];
            if entry & NODE == 0 {
                break;
            }
        }
        entry
    }
}

/// Appends a node and all below it, each cut down to the bits of its byte that matter, so that more
/// of the table stays in cache. Returns the entry that leads to it.
fn pack(nodes: &[[u32; 256]], node: usize, entries: &mut Vec<u32>) -> u32 {
    let repeats = |bits: &u32| {
        nodes[node]
            .chunks(1 << bits)
            .all(|run| run.iter().all(|&entry| entry == run[0]))
    };
    let unused_bits = (1..8).take_while(repeats).last().unwrap_or(0);
    let start = entries.len();
    entries.extend(nodes[node].iter().step_by(1 << unused_bits));
    for at in start..entries.len() {
        if entries[at] & NODE != 0 {
            entries[at] = pack(nodes, (entries[at] & !NODE) as usize, entries);
        }
    }
    assert!(start < 1 << 28, "the routing table is larger than 1 GiB");
    NODE | (start as u32) << 3 | unused_bits
}
