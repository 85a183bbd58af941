//! Longest prefix match in a trie that reads an address a byte at a time.

/// Set in an entry that is the index of a node, not a value.
const NODE: u32 = 1 << 31;

/// Each prefix is written out to every entry that it covers, so a search never turns back.
#[derive(Clone)]
pub(crate) struct Trie {
    nodes: Vec<[u32; 256]>,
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
        Self { nodes }
    }

    #[inline]
    pub fn find<const N: usize>(&self, address: &[u8; N]) -> u32 {
        let mut entry = NODE;
        for &byte in address {
            entry = self.nodes[(entry & !NODE) as usize][usize::from(byte)];
            if entry & NODE == 0 {
                break;
            }
        }
        entry
    }
}
