//! A memif client that spoils its handshake, and then writes anything in the shared rings.
#![no_main]

use std::cell::RefCell;
use std::fs::File;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use fairwire_buffer::{Cache, Capacity, Pool};
use fairwire_fuzz::records;
use fairwire_port::{MemifOptions, MemifPort, Port};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    SocketAddrUnix, SocketType,
};

const COOKIE: u32 = 0x03e3_1f20;
const CONNECTED: u8 = 7;
const MESSAGE: usize = 128;

/// Init, a region of 64 KiB, a ring of eight slots each way, and Connect, in little-endian order.
const HANDSHAKE: [&[u8]; 5] = [
    &[3, 0, 0, 2],
    &[4, 0, 0, 0, 0, 0, 1],
    &[5, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3],
    &[5, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 3],
    &[6],
];

thread_local! {
    static CACHE: RefCell<Cache> = Pool::new(Capacity { frames: 256, bytes: 1 << 23 }).unwrap().cache().into();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut records = records::<3>(input);
    let Some((_, spoilers)) = records.next() else {
        return;
    };
    let mut messages = [[0; MESSAGE]; HANDSHAKE.len()];
    for (message, start) in messages.iter_mut().zip(HANDSHAKE) {
        message[..start.len()].copy_from_slice(start);
    }
    for &[place, bits] in spoilers.as_chunks().0 {
        messages[usize::from(place >> 4) % HANDSHAKE.len()][usize::from(place & 15)] ^= bits;
    }
    let memory = File::from(memfd_create("fuzz", MemfdFlags::ALLOW_SEALING).unwrap());
    memory.set_len(1 << 16).unwrap();
    fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::GROW).unwrap();
    for ring in [0, 256] {
        memory.write_all_at(&COOKIE.to_ne_bytes(), ring).unwrap();
    }

    let name = format!("fairwire-fuzz-memif-{}", std::process::id());
    let options = MemifOptions {
        path: format!("@{name}").into(),
        is_client: false,
        id: 0,
        queues: 1,
    };
    let port = MemifPort::open(options).unwrap();
    let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
    net::connect(
        &socket,
        &SocketAddrUnix::new_abstract_name(name.as_bytes()).unwrap(),
    )
    .unwrap();
    let bells = [(); 2].map(|()| eventfd(0, EventfdFlags::CLOEXEC).unwrap());
    let files = [
        None,
        Some(memory.as_fd()),
        Some(bells[0].as_fd()),
        Some(bells[1].as_fd()),
        None,
    ];
    let _ = net::recv(&socket, &mut [0; MESSAGE], RecvFlags::empty());
    if !messages
        .iter()
        .zip(files)
        .any(|(message, file)| ask(&socket, message, file) == CONNECTED)
    {
        return;
    }

    CACHE.with_borrow_mut(|cache| {
        for ([low, high, size], bytes) in records.take(64) {
            let _ = memory.write_at(bytes, u16::from_le_bytes([low, high]).into());
            let mut frames = Vec::from_iter(cache.alloc(14 + usize::from(size).pow(2)));
            port.send(0, cache, &mut frames).unwrap();
            frames.clear();
            let most = usize::from(size % 16);
            assert!(port.receive(0, cache, &mut frames, most).unwrap() <= most);
            assert!(
                frames
                    .iter()
                    .all(|frame| (14..=65_535).contains(&frame.len()))
            );
            port.arm(0);
        }
    });
});

/// Sends a message, and returns the kind of its answer, or zero if there is none.
fn ask(socket: &OwnedFd, message: &[u8], file: Option<BorrowedFd<'_>>) -> u8 {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    let mut answer = [0; MESSAGE];
    let _ = net::sendmsg(
        socket,
        &[IoSlice::new(message)],
        &mut control,
        SendFlags::NOSIGNAL,
    );
    let _ = net::recv(socket, &mut answer, RecvFlags::empty());
    answer[0]
}
