//! Every connection, from its first message to its end. Nothing here waits for a client.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use fairwire_arbiter::guest::{Guest, Invitation, Mode, Shape};
use fairwire_client::protocol::{Answer, Hello, MAX_MESSAGE};
use fairwire_client::{Reason, Refusal};
use fairwire_sched::ClassId;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, Shutdown, SocketFlags, sockopt};

use super::accounts::{Accounts, Charge, Estate, Remains};
use super::listener::{Listener, has_unread, peer_user};
use super::{Gate, Rules};

/// The key of the listener's events. Connections count up from it, and no key is used twice.
pub(super) const LISTENER: u64 = 1;

/// A connection that has no seat yet.
struct Caller {
    socket: Arc<OwnedFd>,
    charge: Charge,
    /// Once it has been made an offer: its memory, and its hello with nothing left to the daemon.
    invited: Option<(Invitation, Vec<u8>)>,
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
    /// While classes are being renumbered: the callers whose message is still unread.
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
                None => self.hear(key),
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
                self.callers.insert(
                    key,
                    Caller {
                        socket,
                        charge,
                        invited: None,
                    },
                );
            }
            Err(refusal) => refuse(&socket, refusal),
        }
        Ok(())
    }

    /// Reads a caller's hello, or its word that it has sealed the memory.
    fn hear(&mut self, key: u64) {
        let Some(mut caller) = self.callers.remove(&key) else {
            return;
        };
        let (socket, mut bytes) = (caller.socket.clone(), [0; MAX_MESSAGE]);
        let received = net::recv(&socket, &mut bytes, RecvFlags::DONTWAIT);
        // A file that nobody has received counts against the daemon's limit on descriptors.
        if has_unread(socket.as_fd()) {
            let _ = net::shutdown(&socket, Shutdown::Both);
            let _ = self.estates.send((Remains::Offer(socket), caller.charge));
            return;
        }
        let Ok((len @ 1.., _)) = received else {
            return;
        };
        let heard = match caller.invited.take() {
            None => self.invite(key, caller, &bytes[..len]),
            Some((invitation, hello)) => self.seat(key, caller, invitation, hello),
        };
        if let Err(refusal) = heard {
            refuse(&socket, refusal);
        }
    }

    fn invite(&mut self, key: u64, mut caller: Caller, message: &[u8]) -> Result<(), Refusal> {
        let (mut hello, gate, class, shape) = self.judge(&caller, message)?;
        (caller.charge).add(shape.bytes() as u64, self.rules.most.bytes)?;
        let invitation = gate.clients.invite(class, shape).map_err(exhausted)?;
        let (socket, once) = (caller.socket.as_fd(), EventFlags::IN | EventFlags::ONESHOT);
        epoll::modify(&self.epoll, socket, EventData::new_u64(key), once).map_err(exhausted)?;
        (Answer::Offer(invitation.offer()).send(socket)).map_err(exhausted)?;
        hello.max_len = Some(shape.max_len());
        caller.invited = Some((invitation, hello.encode()));
        self.callers.insert(key, caller);
        Ok(())
    }

    fn seat(
        &mut self,
        key: u64,
        caller: Caller,
        invitation: Invitation,
        message: Vec<u8>,
    ) -> Result<(), Refusal> {
        // A reload may have come since the offer.
        let (hello, gate, class, _) = self.judge(&caller, &message)?;
        let Caller { socket, charge, .. } = caller;
        let hosted = (gate.clients).host(invitation, class, self.rules.overhead, socket.clone());
        let (guest, user) = (hosted.map_err(exhausted)?, charge.user);
        tracing::debug!("a client of user {user} has joined {}", hello.class);
        let member = Member {
            guest,
            charge,
            gate: hello.direction as usize,
            hello: message,
        };
        self.members.insert(key, member);
        let watched = epoll::modify(
            &self.epoll,
            &socket,
            EventData::new_u64(key),
            EventFlags::IN,
        );
        if watched.is_err() || Answer::Welcome.send(socket.as_fd()).is_err() {
            self.dismiss(key, Guest::expel);
        }
        Ok(())
    }

    fn judge<'a>(
        &self,
        caller: &Caller,
        message: &'a [u8],
    ) -> Result<(Hello<'a>, &Gate, ClassId, Shape), Refusal> {
        let invalid = |why| Reason::Invalid.because(why);
        let hello = Hello::decode(message)
            .ok_or_else(|| invalid("the client speaks another protocol than this daemon"))?;
        let (class, shape) = self.rules.judge(caller.charge.user, &hello)?;
        let gate = self.gates[hello.direction as usize].as_ref();
        let gate = gate.ok_or_else(|| invalid("the daemon does not shape this direction"))?;
        match gate.refuses {
            Some((mode, why)) if mode == hello.mode => Err(invalid(why)),
            _ => Ok((hello, gate, class, shape)),
        }
    }

    fn wake(&self, gate: usize) {
        self.gates[gate].iter().for_each(|gate| (gate.wake)());
    }

    fn dismiss(&mut self, key: u64, part: impl FnOnce(Guest)) {
        let Some(member) = self.members.remove(&key) else {
            return;
        };
        // The thread that wakes guests may keep the socket open, and readable, a little longer.
        let _ = epoll::delete(&self.epoll, &member.guest);
        let memory = Remains::Memory(member.guest.lease());
        part(member.guest);
        self.wake(member.gate);
        // Without its thread, the estate is dropped here, and the arbiter frees the memory.
        let _ = self.estates.send((memory, member.charge));
    }

    pub fn resume(&mut self) {
        for key in self.deferred.take().unwrap_or_default() {
            self.hear(key);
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

fn exhausted(error: impl ToString) -> Refusal {
    Reason::Limit.because(error)
}

fn refuse(socket: &OwnedFd, refusal: Refusal) {
    tracing::debug!("refused a client: {refusal}");
    // A client that has gone needs no answer.
    let _ = Answer::Refusal(refusal).send(socket.as_fd());
}
