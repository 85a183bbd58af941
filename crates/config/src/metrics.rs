//! The `[metrics]` table.

use std::net::{Ipv4Addr, SocketAddr};

use crate::source::Problem;
use crate::value::{Keys, Value, optional};

const KEYS: Keys<2> = Keys {
    table: "[metrics]",
    known: ["listen", "max_classes"],
    synonyms: &[
        ("port", "listen"),
        ("address", "listen"),
        ("bind", "listen"),
        ("classes", "max_classes"),
    ],
    unsupported: &[],
};

/// What `[metrics]` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metrics {
    /// Where Prometheus can scrape.
    pub listen: SocketAddr,
    /// How many classes have series of their own.
    pub max_classes: usize,
}

impl Metrics {
    pub(crate) fn read(table: Value<'_>) -> Result<Self, Problem> {
        let [listen, max_classes] = table.fields(&KEYS)?;
        let missing = || table.problem("[metrics] needs a port: write `listen = 9464`");
        Ok(Self {
            listen: listen.ok_or_else(missing)?.parse(address)?,
            max_classes: optional(max_classes, |it| it.integer(0..=200_000))?.unwrap_or(1000),
        })
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = |port: u16| (Ipv4Addr::LOCALHOST, port).into();
    let address = text.parse().map(on_loopback).or_else(|_| text.parse());
    let address = address.ok().filter(|it: &SocketAddr| it.port() != 0);
    address.ok_or_else(|| {
        "`listen` takes a port on loopback, such as 9464, \
         or an address and a port, such as \"192.0.2.1:9464\" or \"[::]:9464\""
            .into()
    })
}
