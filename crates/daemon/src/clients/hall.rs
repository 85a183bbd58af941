//! Every connection, from its first message to its end. Nothing here waits for a client.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use fairwire_arbiter::guest::{Guest, Mode, Offer};
use fairwire_client::protocol::{self, Hello, MAX_MESSAGE};
use fairwire_client::{Reason, Refusal};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SocketFlags, sockopt};

use super::accounts::{Accounts, Charge, Estate};
use super::listener::{Listener, peer_user};
use super::{Gate, Rules};

/// The key of the listener's events. Connections count up from it, and no key is used twice.
pub(super) const LISTENER: u64 = 1;

/// A connection that has no seat yet.
struct Caller {
    socket: Arc<OwnedFd>,
    charge: Charge,
}

struct Member {
    guest: Guest,
    charge: Charge,
    /// What it was given, to be judged again after a reload.
    hello: Vec<u8>,
    gate: usize,
}

pub(super) struct Hall {
    listener: Listener,
    epoll: Arc<OwnedFd>,
    rules: Rules,
    gates: [Option<Gate>; 2],
    pub accounts: Accounts,
    estates: Sender<Estate>,
    /// How many clients the daemon has descriptors and mappings for.
    room: usize,
    last_key: u64,
    callers: HashMap<u64, Caller>,
    members: HashMap<u64, Member>,
    /// While classes are being renumbered: the callers whose hello is still unread.
    deferred: Option<Vec<u64>>,
}

impl Hall {
    pub fn new(
        (listener, epoll): (Listener, Arc<OwnedFd>),
        rules: Rules,
        gates: [Option<Gate>; 2],
        estates: Sender<Estate>,
        room: usize,
    ) -> io::Result<Self> {
        listener.open_to_all(rules.has_strangers())?;
        epoll::add(
            &epoll,
            &listener,
            EventData::new_u64(LISTENER),
            EventFlags::IN,
        )?;
        Ok(Self {
            listener,
            epoll,
            rules,
            gates,
            accounts: Accounts::default(),
            estates,
            room,
            last_key: LISTENER,
            callers: HashMap::new(),
            members: HashMap::new(),
            deferred: None,
        })
    }

    /// Takes one step for a socket that is readable, so that a noisy one cannot starve the others.
    /// It fails if the system is out of descriptors or memory for a new connection.
    pub fn attend(&mut self, key: u64) -> io::Result<()> {
        if key == LISTENER {
            return self.accept();
        }
        match self.members.get(&key) {
            Some(member) if member.guest.answer() => self.wake(member.gate),
            Some(_) => self.dismiss(key, drop),
            None => match &mut self.deferred {
                Some(deferred) => deferred.push(key),
                None => self.greet(key),
            },
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        let socket = match net::accept_with(&self.listener, SocketFlags::CLOEXEC) {
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => return Ok(()),
            accepted => Arc::new(accepted?),
        };
        let user = peer_user(socket.as_fd())?;
        let open = |()| self.accounts.open(user, self.rules.most.clients, self.room);
        match self.rules.check_user(user).and_then(open) {
            Ok(charge) => {
                // Wake-ups that a client leaves unread then take little of the kernel's memory.
                sockopt::set_socket_send_buffer_size(&socket, 2 * MAX_MESSAGE)?;
                self.last_key += 1;
                let (key, once) = (self.last_key, EventFlags::IN | EventFlags::ONESHOT);
                epoll::add(&self.epoll, &socket, EventData::new_u64(key), once)?;
                self.callers.insert(key, Caller { socket, charge });
            }
            Err(refusal) => refuse(&socket, &refusal),
        }
        Ok(())
    }

    fn greet(&mut self, key: u64) {
        let Some(Caller { socket, mut charge }) = self.callers.remove(&key) else {
            return;
        };
        let mut bytes = [0; MAX_MESSAGE];
        let Ok((len @ 1.., _)) = net::recv(&socket, &mut bytes, RecvFlags::DONTWAIT) else {
            return;
        };
        let (member, offer) = match self.seat(&bytes[..len], &socket, &mut charge) {
            Ok((guest, offer, hello)) => {
                let member = Member {
                    guest,
                    charge,
                    hello: hello.encode(),
                    gate: hello.direction as usize,
                };
                (member, offer)
            }
            Err(refusal) => {
                drop(charge);
                return refuse(&socket, &refusal);
            }
        };
        self.members.insert(key, member);
        let watched = epoll::modify(
            &self.epoll,
            &socket,
            EventData::new_u64(key),
            EventFlags::IN,
        );
        if watched.is_err() || protocol::answer(socket.as_fd(), Ok(&offer)).is_err() {
            self.dismiss(key, Guest::expel);
        }
    }

    fn seat<'a>(
        &self,
        message: &'a [u8],
        socket: &Arc<OwnedFd>,
        charge: &mut Charge,
    ) -> Result<(Guest, Offer, Hello<'a>), Refusal> {
        let invalid = |why| Reason::Invalid.because(why);
        let hello = Hello::decode(message)
            .ok_or_else(|| invalid("the client speaks another protocol than this daemon"))?;
        let (class, shape) = self.rules.judge(charge.user, &hello)?;
        let gate = self.gates[hello.direction as usize].as_ref();
        let gate = gate.ok_or_else(|| invalid("the daemon does not shape this direction"))?;
        if let Some((_, why)) = gate.refuses.filter(|&(mode, _)| mode == hello.mode) {
            return Err(invalid(why));
        }
        charge.add(shape.bytes() as u64, self.rules.most.bytes)?;
        let hosted = (gate.clients).host(class, shape, self.rules.overhead, socket.clone());
        let (guest, offer) = hosted.map_err(|error| Reason::Limit.because(error))?;
        tracing::debug!(
            "a client of user {} has joined {}",
            charge.user,
            hello.class
        );
        let max_len = Some(shape.max_len());
        Ok((guest, offer, Hello { max_len, ..hello }))
    }

    fn wake(&self, gate: usize) {
        self.gates[gate].iter().for_each(|gate| (gate.wake)());
    }

    fn dismiss(&mut self, key: u64, part: impl FnOnce(Guest)) {
        let Some(member) = self.members.remove(&key) else {
            return;
        };
        // The socket stays open, and readable, for as long as the arbiter has the seat.
        let _ = epoll::delete(&self.epoll, &member.guest);
        let lease = member.guest.lease();
        part(member.guest);
        self.wake(member.gate);
        // Without its thread, the estate is dropped here, and the arbiter frees the memory.
        let _ = self.estates.send((lease, member.charge));
    }

    pub fn resume(&mut self) {
        for key in self.deferred.take().unwrap_or_default() {
            self.greet(key);
        }
    }

    /// Dismisses the clients that the new rules would not have seated as they are.
    pub fn pause_for(&mut self, rules: Rules) -> io::Result<()> {
        self.deferred.get_or_insert_default();
        let is_recharged = rules.overhead != self.rules.overhead;
        let stays = |member: &Member| {
            Hello::decode(&member.hello).is_some_and(|hello| {
                rules.judge(member.charge.user, &hello).is_ok()
                    && !(is_recharged && hello.mode == Mode::Grants)
            })
        };
        let going = self.members.iter().filter(|(_, member)| !stays(member));
        for key in Vec::from_iter(going.map(|(&key, _)| key)) {
            self.dismiss(key, Guest::expel);
        }
        self.rules = rules;
        self.listener.open_to_all(self.rules.has_strangers())
    }
}

impl Drop for Hall {
    fn drop(&mut self) {
        for key in Vec::from_iter(self.members.keys().copied()) {
            self.dismiss(key, drop);
        }
    }
}

fn refuse(socket: &OwnedFd, refusal: &Refusal) {
    tracing::debug!("refused a client: {refusal}");
    // A client that has gone needs no answer.
    let _ = protocol::answer(socket.as_fd(), Err(refusal));
}
