//! What the user supplies.

/// A per-packet function. Each worker has a value of its own, for scratch space.
pub trait Work: Send + 'static {
    /// What is sent to the workers. It is moved a few times, so a handle is better than the bytes.
    type Packet: Send;
    /// What is kept for the flows of one bundle, such as a shard of a flow table.
    type State: Send;
    /// What comes back to the sender.
    type Output: Send;

    /// The hash of a packet's flow. Its remainder by [`bundles`](crate::Options::bundles) is the
    /// packet's bundle. It is asked for more than once, so it is best kept in the packet.
    fn flow(packet: &Self::Packet) -> u32;

    /// Handles one packet. No other worker has the state of its bundle meanwhile.
    fn process(&mut self, state: &mut Self::State, packet: Self::Packet) -> Option<Self::Output>;
}
