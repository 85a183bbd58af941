//! The loops of `fairwire bench mailbox`, on an `rtrb` ring. It prints one JSON line.

use std::num::NonZeroU64;

use clap::Parser;
use fairwire_bench::mailbox::{Args, Reader, Writer, measure};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

struct Producer(rtrb::Producer<u64>);
struct Consumer(rtrb::Consumer<u64>);

impl Writer for Producer {
    #[inline]
    fn one(&mut self, item: NonZeroU64) -> bool {
        self.0.push(item.get()).is_ok()
    }

    #[inline]
    fn many(&mut self, first: NonZeroU64, max: usize) -> usize {
        let chunk = self.0.write_chunk_uninit(max);
        chunk.map_or(0, |chunk| chunk.fill_from_iter(first.get()..))
    }
}

impl Reader for Consumer {
    #[inline]
    fn one(&mut self) -> Option<u64> {
        self.0.pop().ok()
    }

    #[inline]
    fn many(&mut self, max: usize, each: impl FnMut(u64)) -> usize {
        let Ok(chunk) = self.0.read_chunk(max) else {
            return 0;
        };
        let (first, second) = chunk.as_slices();
        first.iter().chain(second).copied().for_each(each);
        chunk.commit_all();
        max
    }
}

fn main() -> Result<(), fairwire_bench::Error> {
    let Command { args } = Command::parse();
    let (producer, consumer) = rtrb::RingBuffer::new(args.slots as usize);
    let ends = (Producer(producer), Consumer(consumer));
    println!("{}", measure("rtrb", &args, ends)?);
    Ok(())
}
