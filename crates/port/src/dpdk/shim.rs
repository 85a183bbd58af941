//! The functions of `shim.c`, made safe.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use fairwire_buffer::{Cache, Frame};

/// Drivers that use vector instructions receive nothing unless they are asked for several.
const RECEIVE_BURST: usize = 32;
pub(super) const SEND_BURST: usize = 64;

/// An mbuf's address. Its frame's bytes follow it, so it also names the frame's loan.
type Mbuf = NonNull<u8>;

#[repr(C)]
#[derive(Clone, Copy)]
struct View {
    mbuf: Option<Mbuf>,
    data: *mut u8,
    len: u32,
}

/// A device that DPDK has found.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Device {
    port: u16,
    pub created_queues: u16,
    pub most_queues: u16,
    pub most_send_queues: u16,
    pub can_spread: bool,
}

unsafe extern "C" {
    fn fairwire_dpdk_start(count: c_int, arguments: *mut *mut c_char) -> c_int;
    fn fairwire_dpdk_find(name: *const c_char, device: &mut Device) -> c_int;
    fn fairwire_dpdk_make_mbufs(count: u32, cached: u32, port: u16, is_private: bool) -> c_int;
    fn fairwire_dpdk_open(port: u16, rx: u16, tx: u16, mtu: u16, slots: &mut [u16; 2]) -> c_int;
    fn fairwire_dpdk_close(port: u16);
    fn fairwire_dpdk_is_down(port: u16) -> bool;
    fn fairwire_dpdk_missed(port: u16) -> u64;
    fn fairwire_dpdk_receive(port: u16, queue: u16, views: &mut [View; RECEIVE_BURST]) -> u16;
    fn fairwire_dpdk_read(mbuf: Mbuf, to: *mut u8, len: u32);
    fn fairwire_dpdk_free(mbufs: *mut Mbuf, count: u32);
    fn fairwire_dpdk_send(port: u16, queue: u16, views: *const View, count: u16) -> u16;
}

fn check(result: c_int) -> io::Result<()> {
    match result {
        0.. => Ok(()),
        _ => Err(io::Error::from_raw_os_error(-result)),
    }
}

/// Proof that DPDK has started. There is at most one.
pub(super) struct Eal(());

impl Eal {
    /// Pins the calling thread. DPDK refuses every call but the first.
    pub fn start(arguments: Vec<CString>) -> io::Result<Self> {
        let count = arguments.len() as c_int;
        let arguments = arguments.into_iter().map(CString::into_raw);
        let arguments = Vec::leak(arguments.chain([ptr::null_mut()]).collect());
        // SAFETY: DPDK may keep and reorder the strings, which are never freed.
        check(unsafe { fairwire_dpdk_start(count, arguments.as_mut_ptr()) }).map(Self)
    }

    pub fn find(&mut self, name: &CStr) -> io::Result<Device> {
        let mut device = Device::default();
        // SAFETY: DPDK has started, and `name` ends in a zero.
        check(unsafe { fairwire_dpdk_find(name.as_ptr(), &mut device) }).map(|()| device)
    }

    /// Makes the mbufs that all ports share, with room for `cached` in each thread's cache.
    /// They are private if no card and no other process will reach them.
    pub fn make_mbufs(
        self,
        count: u32,
        cached: u32,
        near: Device,
        is_private: bool,
    ) -> io::Result<Mbufs> {
        // SAFETY: DPDK has started, and this runs once, before any port is open.
        check(unsafe { fairwire_dpdk_make_mbufs(count, cached, near.port, is_private) })?;
        Ok(Mbufs(Vec::new()))
    }
}

/// Proof that ports can be opened, and the list of those that have been.
pub(super) struct Mbufs(Vec<u16>);

impl Mbufs {
    /// Starts a device. `slots` gets the sizes that its rings really have.
    pub fn open(
        &mut self,
        Device { port, .. }: Device,
        [receiving, sending]: [u16; 2],
        mtu: u16,
        slots: &mut [u16; 2],
    ) -> io::Result<(Running, Vec<Rx>, Vec<Tx>)> {
        if self.0.contains(&port) {
            return Err(io::Error::other("a process can open a device only once"));
        }
        self.0.push(port);
        let running = Running(port);
        // SAFETY: there are mbufs, and nothing else uses the device.
        check(unsafe { fairwire_dpdk_open(port, receiving, sending, mtu, slots) })?;
        let nothing = View {
            mbuf: None,
            data: ptr::null_mut(),
            len: 0,
        };
        let rx = |queue| Rx {
            port,
            queue,
            views: [nothing; RECEIVE_BURST],
            unread: 0..0,
            spent: Vec::with_capacity(RECEIVE_BURST),
        };
        let senders = (0..sending).map(|queue| Tx { port, queue });
        Ok((running, (0..receiving).map(rx).collect(), senders.collect()))
    }
}

/// Keeps a device running. Its queues are used only while this is borrowed.
pub(super) struct Running(u16);

impl Running {
    pub fn is_down(&self) -> bool {
        // SAFETY: the device is open.
        unsafe { fairwire_dpdk_is_down(self.0) }
    }

    /// How many frames found its rings full.
    pub fn missed(&self) -> u64 {
        // SAFETY: the device is open.
        unsafe { fairwire_dpdk_missed(self.0) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: no queue is in use, since each use borrows `self`.
        unsafe { fairwire_dpdk_close(self.0) }
    }
}

/// The one way to a receive queue.
pub(super) struct Rx {
    port: u16,
    queue: u16,
    views: [View; RECEIVE_BURST],
    unread: std::ops::Range<usize>,
    /// Mbufs that no frame needs any more.
    spent: Vec<Mbuf>,
}

// SAFETY: it owns the mbufs that it points to, and any thread may free them.
unsafe impl Send for Rx {}

impl Rx {
    /// Appends up to `max` frames, and returns how many more were lost for want of buffers.
    pub fn receive(
        &mut self,
        _: &Running,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> u64 {
        let (mut left, mut lost, mut may_have_more) = (max, 0, true);
        while left > 0 && (may_have_more || !self.unread.is_empty()) {
            if self.unread.is_empty() {
                // SAFETY: the device is open, and this is the queue's only user.
                let count =
                    unsafe { fairwire_dpdk_receive(self.port, self.queue, &mut self.views) };
                self.unread = 0..count.into();
                may_have_more = self.unread.len() == RECEIVE_BURST;
            }
            let end = self.unread.start + self.unread.len().min(left);
            for index in self.unread.start..end {
                match self.take(self.views[index], cache) {
                    Some(frame) => frames.push(frame),
                    None => lost += 1,
                }
            }
            left -= end - self.unread.start;
            self.unread.start = end;
            self.free_spent();
        }
        lost
    }

    #[inline]
    fn take(&mut self, View { mbuf, data, len }: View, cache: &mut Cache) -> Option<Frame> {
        let mbuf = mbuf?;
        if !data.is_null() {
            let start = (data.addr() - mbuf.addr().get()) as u32;
            // SAFETY: the bytes are this mbuf's alone, mbufs are never unmapped, and nothing else
            // in this crate lends.
            if let Some((frame, forgotten)) = unsafe { cache.borrow(mbuf, start, len) } {
                self.spent.extend(forgotten);
                return Some(frame);
            }
        }
        self.spent.push(mbuf);
        let mut frame = cache.alloc(len as usize)?;
        // SAFETY: the mbuf is not freed yet, and both it and the frame have `len` bytes.
        unsafe { fairwire_dpdk_read(mbuf, frame.as_mut_ptr(), len) };
        Some(frame)
    }

    fn free_spent(&mut self) {
        if !self.spent.is_empty() {
            // SAFETY: each is owned here, and is forgotten at once.
            unsafe { fairwire_dpdk_free(self.spent.as_mut_ptr(), self.spent.len() as u32) };
            self.spent.clear();
        }
    }
}

impl Drop for Rx {
    fn drop(&mut self) {
        let unread = self.views[self.unread.clone()].iter();
        self.spent.extend(unread.filter_map(|view| view.mbuf));
        self.free_spent();
    }
}

/// The one way to a send queue.
pub(super) struct Tx {
    port: u16,
    queue: u16,
}

impl Tx {
    /// Offers the first `count` frames, or a burst of them, and returns how many it took away.
    pub fn send(
        &mut self,
        _: &Running,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        count: usize,
    ) -> usize {
        let count = count.min(SEND_BURST);
        let mut views = [MaybeUninit::uninit(); SEND_BURST];
        for (view, frame) in views.iter_mut().zip(&mut frames[..count]) {
            view.write(View {
                mbuf: frame.loan(),
                data: frame.as_mut_ptr(),
                len: frame.len() as u32,
            });
        }
        let views = views.as_ptr().cast();
        // SAFETY: the device is open, and this is the queue's only user. `count` views are written,
        // and every loan is an mbuf. Those that are sent are not touched again.
        let sent = unsafe { fairwire_dpdk_send(self.port, self.queue, views, count as u16) }.into();
        frames.drain(..sent).for_each(|frame| cache.settle(frame));
        sent
    }
}
