//! Real TCP, with the kernel's default offloads, through applications on veth.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fairwire_apps::esp::Suite;
use fairwire_apps::{App, Forwarder, Hop, Relay, Route};
use fairwire_metronome::{Runner, Settings, Wait};
use fairwire_packet::Prefix;
use fairwire_port::{PacketPort, Port};
use fairwire_testbed::{Namespace, take_turn, veth};

use crate::esp::gateway;
use crate::rig::pool;

const PATIENCE: Duration = Duration::from_secs(20);

/// Two hosts, and between them a namespace with the interfaces `m1` and `m2`.
pub fn network() -> Option<([Namespace; 2], Namespace)> {
    let (hosts, middle) = ([Namespace::new()?, Namespace::new()?], Namespace::new()?);
    for (host, n) in hosts.iter().zip(1..) {
        veth((host, "eth"), (&middle, &format!("m{n}")), "");
        host.run(&format!("ip link set eth address 02:00:00:00:00:0{n}"));
        host.run(&format!("ip address add 10.0.0.{n}/24 dev eth"));
    }
    Some((hosts, middle))
}

fn start<A: App + 'static>(
    middle: &Namespace,
    app: A,
    names: [&str; 2],
    wait: Wait,
) -> Runner<Relay<A>> {
    let open = |name| Arc::new(middle.enter(|| PacketPort::open(name)).unwrap()) as Arc<dyn Port>;
    let relay = Relay::new(app, names.map(open).into(), &pool());
    Runner::start(
        vec![relay],
        &Settings {
            wait,
            ..Settings::default()
        },
    )
    .unwrap()
}

pub fn transfer([client, server]: &[Namespace; 2]) {
    let sent: Vec<_> = (0..2_000_000u32).map(|n| (n % 251) as u8).collect();
    let listener = server.enter(|| TcpListener::bind("10.0.0.2:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let mut sender = client
        .enter(|| TcpStream::connect_timeout(&address, PATIENCE))
        .unwrap();
    let (mut receiver, _) = listener.accept().unwrap();
    sender.set_write_timeout(Some(PATIENCE)).unwrap();
    receiver.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut received = vec![0; sent.len()];
    thread::scope(|scope| {
        scope.spawn(|| sender.write_all(&sent).unwrap());
        receiver.read_exact(&mut received).unwrap();
    });
    assert!(received == sent);
}

#[test]
fn tcp_crosses_the_forwarder_in_every_way_to_wait() {
    let _turn = take_turn();
    let Some((hosts, middle)) = network() else {
        return;
    };
    let table = [1, 2].map(|n| {
        let neighbour = format!(
            "ip neighbour add 10.0.0.{} lladdr 02:00:00:00:00:09 dev eth",
            3 - n
        );
        hosts[usize::from(n - 1)].run(&neighbour);
        let route = Route::Prefix(Prefix::new([10, 0, 0, n].into(), 32).unwrap());
        (
            route,
            Hop {
                port: usize::from(n - 1),
                src: [2, 0, 0, 0, 0, 9],
                dst: [2, 0, 0, 0, 0, n],
            },
        )
    });
    for wait in Wait::ALL {
        let _runner = start(&middle, Forwarder::new(table), ["m1", "m2"], wait);
        transfer(&hosts);
    }
}

#[test]
fn tcp_crosses_a_tunnel() {
    let _turn = take_turn();
    let Some((hosts, middle)) = network() else {
        return;
    };
    veth((&middle, "t1"), (&middle, "t2"), "mtu 1580");
    for suite in [Suite::Cbc, Suite::Gcm] {
        let _near = start(&middle, gateway(suite, 1), ["m1", "t1"], Wait::Adaptive);
        let _far = start(&middle, gateway(suite, 2), ["m2", "t2"], Wait::Adaptive);
        transfer(&hosts);
    }
}
