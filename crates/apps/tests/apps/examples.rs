//! The example programs, as users run them, on ports that are not interfaces.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use fairwire_testbed::{Namespace, Process, Signal, skip, take_turn};
use tempfile::TempDir;

use crate::live::{network, transfer};

struct Example {
    process: Process,
    files: TempDir,
}

impl Example {
    /// Runs `name` in `place` with the words of `line`, and waits until its ports are open.
    fn start(place: &Namespace, variables: &str, name: &str, line: &str) -> Option<Self> {
        let tests: PathBuf = env::current_exe().unwrap().parent()?.into();
        let program = tests.with_file_name("examples").join(name);
        if !program.exists() {
            skip("the examples are built only when no one test target is chosen");
            return None;
        }
        let files = TempDir::new().unwrap();
        let log = File::create(files.path().join("log")).unwrap();
        let mut command = place.command(&format!("env {variables}"));
        command.arg(program).args(line.split_whitespace());
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let process = Process(command.spawn().unwrap());
        let mut example = Self { process, files };
        example.await_log("running");
        Some(example)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.files.path().join("log")).unwrap()
    }

    /// Loading DPDK's drivers takes seconds on a busy machine, so this is patient.
    fn await_log(&mut self, text: &str) {
        for _ in 0..6_000 {
            if self.log().contains(text) || self.process.0.try_wait().unwrap().is_some() {
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
        assert!(self.log().contains(text), "{}", self.log());
    }

    fn stop(mut self) -> String {
        self.process.signal(Signal::INT).unwrap();
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log());
        self.log()
    }
}

/// Runs TCP between two gateways that meet on `outside`, and waits for `ready` in their logs.
fn assert_tunnels(outside: [&str; 2], ready: &str) {
    let _turn = take_turn();
    let Some((hosts, middle)) = network() else {
        return;
    };
    middle.run("ip link set lo up");
    // This leaves room for ESP within DPDK's default.
    for host in &hosts {
        host.run("ip link set eth mtu 1420");
    }
    let gateways = [1, 2].map(|near| {
        let (far, port) = (3 - near, outside[near - 1]);
        let key = |end: usize| format!("{end}00:{}", format!("0{end}").repeat(20));
        let keys = format!("ESP_OUT={} ESP_IN={}", key(near), key(far));
        let line = format!("m{near} {port} 192.0.2.{near} 192.0.2.{far}");
        Example::start(&middle, &keys, "gateway", &line)
    });
    let [Some(mut first), Some(mut second)] = gateways else {
        return;
    };
    first.await_log(ready);
    second.await_log(ready);
    transfer(&hosts);
    first.stop();
    second.stop();
}

#[test]
fn gateways_meet_over_udp_and_memif() {
    let udp = ["udp:127.0.0.1:1,127.0.0.1:2", "udp:127.0.0.1:2,127.0.0.1:1"];
    assert_tunnels(udp, "running");
    assert_tunnels(["memif:@m", "memif:@m,role=client"], "connected");
}

#[cfg(feature = "dpdk")]
mod dpdk {
    use std::net::UdpSocket;

    use fairwire_testbed::eventually;

    use super::{Example, assert_tunnels, network, take_turn, transfer};

    #[test]
    fn a_gateway_runs_on_it() {
        let device = "dpdk:net_memif0,role=client,socket=/m,rxq=1";
        assert_tunnels(["memif:@/m", device], "running");
    }

    #[test]
    fn the_forwarder_and_the_monitor_run_on_it() {
        let _turn = take_turn();
        let Some((hosts, middle)) = network() else {
            return;
        };
        let mut line = String::new();
        for (host, n) in hosts.iter().zip(1..) {
            // This driver is not told of offloads.
            host.run("ethtool -K eth tx off");
            let neighbour = format!("10.0.0.{} lladdr 02:00:00:00:00:09", 3 - n);
            host.run(&format!("ip neighbour add {neighbour} dev eth"));
            line += &format!(
                " dpdk:net_af_packet{n},iface=m{n},02:00:00:00:00:09,02:00:00:00:00:0{n} \
                 --route 10.0.0.{n}/32={}",
                n - 1
            );
        }
        let Some(forwarder) = Example::start(&middle, "", "forwarder", &line) else {
            return;
        };
        transfer(&hosts);
        forwarder.stop();

        let socket = hosts[0].enter(|| UdpSocket::bind("10.0.0.1:7")).unwrap();
        eventually("the monitor counts a datagram", || {
            let device = "dpdk:net_af_packet0,iface=m1 --wait busy";
            let monitor = Example::start(&middle, "", "monitor", device).unwrap();
            socket.send_to(&[0; 58], "10.0.0.2:9").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(100));
            monitor.stop().contains("10.0.0.1:7\t10.0.0.2:9\t1\t")
        });
    }
}
