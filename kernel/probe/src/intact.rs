//! Numbered messages, sent from one CPU after another, that must all arrive as they left.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use anyhow::{Context, ensure};

use crate::socket::{self, FIRST_PORT, Far, PATIENCE};

/// Small enough that sockets block before a mailbox or a default qdisc is full.
const SEND_BUFFER: usize = 32 << 10;
const MESSAGES_A_CPU: u32 = 7;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    far: Far,
    #[arg(long, default_value_t = 3)]
    flows: u16,
    /// Messages in each flow
    #[arg(long, default_value_t = 300)]
    count: u32,
}

/// Of `shortest` to twice `shortest` bytes, unlike any other message.
fn message(port: u16, number: u32, shortest: u32) -> Vec<u8> {
    let words = (shortest + number * 37 % shortest) / 8;
    let word = |index| u64::from(port) << 48 | u64::from(index) << 32 | u64::from(number);
    (0..words).flat_map(|i| word(i).to_le_bytes()).collect()
}

impl Args {
    fn flow(
        &self,
        port: u16,
        shortest: u32,
        mut send: impl FnMut(&[u8]) -> io::Result<()> + Send,
        mut receive: impl FnMut(&mut [u8], usize) -> io::Result<usize>,
    ) -> anyhow::Result<()> {
        let cpus = thread::available_parallelism()?.get();
        let sender = || {
            (0..self.count).try_for_each(|number| {
                if number % MESSAGES_A_CPU == 0 {
                    socket::move_to((number / MESSAGES_A_CPU) as usize % cpus)?;
                }
                send(&message(port, number, shortest))
            })
        };
        thread::scope(|scope| {
            let sender = scope.spawn(sender);
            let mut buffer = vec![0; 2 * shortest as usize];
            for number in 0..self.count {
                let expected = message(port, number, shortest);
                let len = receive(&mut buffer, expected.len())
                    .with_context(|| format!("port {port}: message {number} is missing"))?;
                ensure!(
                    buffer[..len] == expected,
                    "port {port}: in place of message {number} came {:?}",
                    buffer.first_chunk().map(|it| u32::from_le_bytes(*it))
                );
            }
            Ok(sender.join().expect("no panic")?)
        })
    }

    fn each_flow(&self, run: impl Fn(u16) -> anyhow::Result<()> + Sync) -> anyhow::Result<()> {
        socket::in_parallel(FIRST_PORT..FIRST_PORT + self.flows, run).map(drop)
    }
}

pub fn udp(args: &Args) -> anyhow::Result<()> {
    args.each_flow(|port| {
        let receiver = args.far.receiver(port)?;
        // Not connected, so that it remembers no transmit queue.
        let sender = socket::sender(0, Some(SEND_BUFFER))?;
        sender.set_write_timeout(Some(PATIENCE))?;
        let send = |bytes: &[u8]| sender.send_to(bytes, (args.far.address, port)).map(drop);
        args.flow(port, 700, send, |buffer, _| receiver.recv(buffer))
    })
}

pub fn tcp(args: &Args) -> anyhow::Result<()> {
    args.each_flow(|port| {
        let address = (args.far.address, port);
        let listener = args.far.open(|| TcpListener::bind(address))?;
        let mut sender = TcpStream::connect(address)?;
        sender.set_write_timeout(Some(PATIENCE))?;
        let mut receiver = listener.accept()?.0;
        receiver.set_read_timeout(Some(PATIENCE))?;
        let receive =
            |buffer: &mut [u8], len| receiver.read_exact(&mut buffer[..len]).map(|()| len);
        args.flow(port, 6000, |bytes| sender.write_all(bytes), receive)
    })
}
