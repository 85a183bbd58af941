//! Two threads flood a 100 Mbit/s link for a second, and get the shares that their weights give.

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use fairwire_arbiter::sched::{Rate, Tree, Weight};
use fairwire_arbiter::{Arbiter, Client, Options, Request, Settings};

const PACKET_BYTES: u32 = 1500;

/// Keeps the client's mailbox full, and returns the megabits that it was granted.
fn flood(mut client: Client, until: Instant) -> f64 {
    // A real sender's handle would be the number of the buffer that holds the packet.
    let request = Request::new(0, PACKET_BYTES).expect("the handle and the length are in range");
    let mut bytes = 0;
    while Instant::now() < until {
        while client.send(request).is_ok() {}
        client.wait(Duration::from_millis(10));
        client.receive(usize::MAX, |reply| {
            // This is where it would transmit a granted packet, and free a dropped one.
            if let Ok(grant) = reply {
                bytes += grant.len;
            }
        });
    }
    f64::from(bytes) * 8.0 / 1e6
}

fn main() -> Result<(), Box<dyn Error>> {
    let link = Tree::new(Rate::from_bits_per_second(100_000_000)?);
    // The clients send for themselves, so the arbiter needs no sink.
    let arbiter = Arbiter::new(&link)?.spawn((), &Settings::default())?;

    let until = Instant::now() + Duration::from_secs(1);
    let mut senders = Vec::new();
    for weight in [3, 1] {
        let options = Options::weighted(Weight::new(weight)?).grants();
        let client = arbiter.clients().join(options)?;
        senders.push((weight, thread::spawn(move || flood(client, until))));
    }
    for (weight, sender) in senders {
        let megabits = sender.join().expect("a sender does not panic");
        println!("weight {weight}: {megabits:.1} Mbit/s");
    }
    Ok(())
}
