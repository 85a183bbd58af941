//! memif against DPDK's own driver, in a `dpdk-testpmd` that sends every frame back.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use fairwire_port::{MemifPort, Port};
use fairwire_testbed::{Namespace, Process, eventually, has_programs, take_turn};
use rustix::thread::sched_getcpu;
use tempfile::TempDir;

use crate::cables::{bytes, receive, send_bytes};
use crate::frames::is_ready;
use crate::pairs::{assortment, cache, memif};

fn testpmd(namespace: &Namespace, device: &str, queues: u16, log: &Path) -> Process {
    let mut command = namespace.command(&format!(
        "stdbuf -oL dpdk-testpmd --no-huge -m 256 --no-pci --no-shconf --no-telemetry --lcores (0,1)@{} \
         --vdev net_memif0,id=7,{device} -- --port-topology=loop --no-flush-rx --no-mlockall \
         --disable-link-check --total-num-mbufs=8192 --rxq={queues} --txq={queues}",
        sched_getcpu()
    ));
    let file = File::create(log).unwrap();
    command.stdin(Stdio::piped());
    command.stdout(file.try_clone().unwrap()).stderr(file);
    let mut process = Process(command.spawn().unwrap());
    // Loading DPDK's drivers takes seconds on a busy machine, so this waits as long as it lives.
    loop {
        let said = fs::read_to_string(log).unwrap();
        assert!(process.0.try_wait().unwrap().is_none(), "{said}");
        if said.contains("Press enter to exit") {
            return process;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

fn assert_echoes(port: &MemifPort) {
    let mut cache = cache();
    eventually("testpmd connects", || port.is_connected());
    assert!(port.arm(0));
    send_bytes(port, &mut cache, &[vec![0; 60]]);
    eventually("testpmd's interrupt comes", || is_ready(port));
    receive(port, &mut cache, 1);
    for sent in assortment(9_000).chunks(8).map(<[_]>::concat) {
        send_bytes(port, &mut cache, &sent);
        assert!(bytes(&receive(port, &mut cache, sent.len())) == sent);
    }
}

#[test]
fn testpmd_is_served_in_both_roles_and_may_restart() {
    let Some(namespace) = Namespace::new().filter(|_| has_programs(&["dpdk-testpmd"])) else {
        return;
    };
    let (_turn, folder) = (take_turn(), TempDir::new().unwrap());
    let (file, log) = (folder.path().join("m"), folder.path().join("log"));
    let with_path = format!("socket={},socket-abstract=no", file.display());
    for (path, socket, is_client, queues) in [
        (file.as_path(), &with_path[..], false, 2),
        // Abstract names are testpmd's default, and are private to the namespace.
        (Path::new("@/m"), "socket=/m", false, 1),
        (Path::new("@/m"), "socket=/m", true, 2),
    ] {
        let port = namespace.enter(|| memif(path, is_client, queues));
        let role = if is_client { "server" } else { "client" };
        for _ in 0..queues {
            let process = testpmd(&namespace, &format!("role={role},{socket}"), queues, &log);
            assert_echoes(&port);
            drop(process);
            eventually("testpmd is missed", || !port.is_connected());
        }
    }
}
