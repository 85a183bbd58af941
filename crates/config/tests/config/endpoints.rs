//! The entries of `between`.

use fairwire_config::{Config, Endpoint, Memif};

#[test]
fn an_endpoint_is_shown_as_it_is_written() {
    for text in [
        "eth0",
        "tap:vm0",
        "udp:0.0.0.0:5000,10.0.0.2:5001",
        "udp:[::]:5000,[fd00::2]:5000",
        "memif:/run/a b.sock",
        "memif:@/run/memif.sock,role=client,id=4294967295,queues=16",
        "dpdk:0000:03:00.0",
        "dpdk:net_tap0,iface=wan0",
    ] {
        assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
    }
    let memif = Memif {
        path: "/run/A".into(),
        is_client: true,
        id: 3,
        queues: 1,
    };
    let loose = "MEMIF: /run/A, Role = Client, id = 3";
    assert_eq!(loose.parse(), Ok(Endpoint::Memif(memif)));
}

#[test]
fn a_mistake_comes_with_advice() {
    for (between, advice) in [
        ("'memfi:/a', 'b'", "did you mean `memif`"),
        ("'tap:', 'b'", "cannot name an interface"),
        ("'udp:10.0.0.1:5000', 'b'", "then its peer's"),
        ("'udp:10.0.0.1:5000,10.0.0.2:0', 'b'", "then its peer's"),
        ("'udp:10.0.0.1:1,[::1]:1', 'b'", "both be IPv4"),
        ("'udp:10.0.0.1:1,0.0.0.0:1', 'b'", "cannot be the peer"),
        ("'udp:10.0.0.1:1,10.0.0.1:1', 'b'", "cannot be the peer"),
        ("'memif:', 'b'", "socket's path"),
        ("'memif:/a,client', 'b'", "role=client"),
        ("'memif:/a,role=slave', 'b'", "server, client"),
        ("'memif:/a,queues=0', 'b'", "from 1 to 16"),
        ("'dpdk:', 'b'", "takes a device"),
        ("'tap:a', 'a'", "two different"),
        ("'memif:/a', 'memif:/a,id=1'", "two different"),
        ("'dpdk:net_ring0', 'dpdk:net_ring0,rxq=1'", "two different"),
    ] {
        let text = format!("[link]\nrate = '1gbit'\nbetween = [{between}]");
        let said = Config::parse(&text).unwrap_err().to_string();
        assert!(said.contains(advice), "{between}: {said}");
    }
}
