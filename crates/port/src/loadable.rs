//! The settings of the loadable `fairwire` qdisc, in the layout of `kernel/pkt_fairwire.h`.

use std::io;

use netlink_packet_core::{DefaultNla, NLM_F_DUMP};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage, TcOption, TcXstats};

use crate::{netlink, qdisc};

/// The most dispatcher threads that an interface may have.
pub const MAX_DISPATCHERS: u32 = 64;

const KIND: &str = "fairwire";
const TCA_FAIRWIRE_RATE: u16 = 1;
const TCA_FAIRWIRE_CPU: u16 = 2;
const TCA_FAIRWIRE_DISPATCHERS: u16 = 3;
const ANY_CPU: i32 = -1;

/// A new value for one setting.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    /// The link's rate in bits a second, or no limit.
    Rate(Option<u64>),
    /// The arbiter's CPU, or any.
    Cpu(Option<u16>),
    /// How many threads transmit. With none, the arbiter does.
    Dispatchers(u32),
}

/// The qdisc at the root of an interface, as it was when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Qdisc {
    /// The link's rate in bits a second, if it has one.
    pub rate: Option<u64>,
    /// The arbiter's CPU, if it is tied to one.
    pub cpu: Option<u32>,
    /// How many threads transmit for the arbiter.
    pub dispatchers: u32,
    /// The sends that were refused because their mailbox was full.
    pub mailbox_full: u64,
    /// The sends that were told of an earlier drop by the child.
    pub drops_reported: u64,
    index: u32,
    handle: TcHandle,
}

impl Qdisc {
    /// The qdisc of the interface with this index; `None` if its root is of another kind.
    pub fn find(index: u32) -> io::Result<Option<Self>> {
        let index = index.cast_signed();
        let query = RouteNetlinkMessage::GetQueueDiscipline(TcMessage::with_index(index));
        let kind = TcAttribute::Kind(KIND.to_owned());
        for answer in netlink::request(query, NLM_F_DUMP)? {
            if let RouteNetlinkMessage::NewQueueDiscipline(message) = answer
                && message.header.index == index
                && message.attributes.contains(&kind)
            {
                let strange = || io::Error::other("the module is of another version");
                return Self::from_message(&message).map(Some).ok_or_else(strange);
            }
        }
        Ok(None)
    }

    /// Makes all of the changes or none. `ENXIO` means that the CPU is not online.
    pub fn change(&self, settings: &[Setting]) -> io::Result<()> {
        let mut message = qdisc::message(self.index, TcHandle::ROOT, self.handle.into(), KIND);
        let options = settings.iter().map(Setting::option).collect();
        message.attributes.push(TcAttribute::Options(options));
        netlink::request(RouteNetlinkMessage::NewQueueDiscipline(message), 0).map(drop)
    }

    fn from_message(message: &TcMessage) -> Option<Self> {
        let stats = message.attributes.iter().find_map(|it| match it {
            TcAttribute::Xstats(TcXstats::Other(bytes)) => Some(bytes),
            _ => None,
        })?;
        let (rate, rest) = stats.split_first_chunk()?;
        let (cpu, rest) = rest.split_first_chunk()?;
        let (dispatchers, rest) = rest.split_first_chunk()?;
        let (mailbox_full, rest) = rest.split_first_chunk()?;
        Some(Self {
            rate: Some(u64::from_ne_bytes(*rate)).filter(|&rate| rate != 0),
            cpu: i32::from_ne_bytes(*cpu).try_into().ok(),
            dispatchers: u32::from_ne_bytes(*dispatchers),
            mailbox_full: u64::from_ne_bytes(*mailbox_full),
            drops_reported: u64::from_ne_bytes(*rest.first_chunk()?),
            index: message.header.index.cast_unsigned(),
            handle: message.header.handle,
        })
    }
}

impl Setting {
    fn option(&self) -> TcOption {
        let (kind, value) = match *self {
            Self::Rate(rate) => (TCA_FAIRWIRE_RATE, rate.unwrap_or(0).to_ne_bytes().to_vec()),
            Self::Cpu(cpu) => {
                let cpu = cpu.map_or(ANY_CPU, i32::from);
                (TCA_FAIRWIRE_CPU, cpu.to_ne_bytes().to_vec())
            }
            Self::Dispatchers(count) => (TCA_FAIRWIRE_DISPATCHERS, count.to_ne_bytes().to_vec()),
        };
        TcOption::Other(DefaultNla::new(kind, value))
    }
}
