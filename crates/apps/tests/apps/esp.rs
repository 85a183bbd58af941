use std::process::Command;

use fairwire_apps::esp::{Association, Gateway, INSIDE, OUTSIDE, Suite};
use fairwire_buffer::{Checksum, Offload, Segmentation};
use fairwire_packet::build::Frame;
use fairwire_port::capture::{LinkHeader, LinkType, Writer};
use fairwire_testbed::has_programs;

use crate::rig::{Rig, end, udp};

const SUITES: [Suite; 2] = [Suite::Cbc, Suite::Gcm];

fn key(suite: Suite, end: u8) -> Vec<u8> {
    (0..suite.key_len() as u8).map(|n| n * 3 + end).collect()
}

/// End 1 or end 2 of a tunnel.
pub fn gateway(suite: Suite, end: u8) -> Gateway {
    let from =
        |end: u8| Association::new(0x1000 + u32::from(end), suite, &key(suite, end)).unwrap();
    Gateway {
        local: [192, 0, 2, end].into(),
        remote: [192, 0, 2, 3 - end].into(),
        outbound: from(end),
        inbound: from(3 - end),
    }
}

/// Payloads that need every length of padding, in both families.
fn packets() -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    (1..40).chain([1400]).flat_map(|len| {
        let payload: Vec<_> = (0..len).map(|n| n as u8).collect();
        [
            udp("10.0.0.1:40000", "10.0.0.2:40001"),
            udp("[fd00::1]:40000", "[fd00::2]:40001"),
        ]
        .map(|packet| (packet.payload(&payload).build(), payload.clone()))
    })
}

fn seal(rig: &mut Rig<Gateway>, frame: &[u8]) -> Vec<u8> {
    rig.pass(INSIDE, frame)[OUTSIDE].pop().unwrap()
}

#[test]
fn tshark_decrypts_and_authenticates_every_packet() {
    if !has_programs(&["tshark"]) {
        return;
    }
    for suite in SUITES {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut capture = Writer::new(file.as_file(), LinkType::Ethernet).unwrap();
        let (mut rig, mut expected) = (Rig::new(gateway(suite, 1)), String::new());
        for ((frame, payload), sequence) in packets().zip(1..) {
            let sealed = seal(&mut rig, &frame);
            capture
                .write(
                    sequence,
                    &LinkHeader::default(),
                    &sealed,
                    sealed.len() as u32,
                )
                .unwrap();
            expected += &format!("1\t{sequence}\t1\t40001\t{}\n", hex::encode(payload));
        }
        capture.finish().unwrap();
        let key = hex::encode(key(suite, 1));
        let ciphers = match suite {
            Suite::Cbc => {
                let (aes, hmac) = key.split_at(32);
                format!(r#""AES-CBC [RFC3602]","0x{aes}","HMAC-SHA-256-128 [RFC4868]","0x{hmac}""#)
            }
            Suite::Gcm => format!(r#""AES-GCM with 16 octet ICV [RFC4106]","0x{key}","NULL","""#),
        };
        let association =
            format!(r#"uat:esp_sa:"IPv4","192.0.2.1","192.0.2.2","0x00001001",{ciphers}"#);
        let options = [
            "esp.enable_encryption_decode:TRUE",
            "esp.enable_authentication_check:TRUE",
            "ip.check_checksum:TRUE",
            &association,
        ];
        let fields = [
            "ip.checksum.status",
            "esp.sequence",
            "esp.icv_good",
            "udp.dstport",
            "udp.payload",
        ];
        let output = Command::new("tshark")
            .args(["-n", "-T", "fields", "-E", "occurrence=f", "-r"])
            .arg(file.path())
            .args(options.iter().flat_map(|option| ["-o", option]))
            .args(fields.iter().flat_map(|field| ["-e", field]))
            .output()
            .unwrap();
        // Later versions print a flag as a word.
        let printed = String::from_utf8_lossy(&output.stdout).replace("True", "1");
        assert_eq!(
            printed,
            expected,
            "{suite:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[test]
fn the_far_end_restores_each_frame() {
    for suite in SUITES {
        let [mut near, mut far] = [1, 2].map(|end| Rig::new(gateway(suite, end)));
        for (frame, _) in packets() {
            assert_eq!(
                far.pass(OUTSIDE, &seal(&mut near, &frame)),
                [vec![frame], vec![]]
            );
        }
    }
}

#[test]
fn a_changed_cut_or_replayed_packet_is_dropped() {
    for suite in SUITES {
        let [mut near, mut far] = [1, 2].map(|end| Rig::new(gateway(suite, end)));
        let frame = udp("10.0.0.1:5", "10.0.0.2:6").payload(b"secret").build();
        let sealed: Vec<_> = (0..200).map(|_| seal(&mut near, &frame)).collect();
        let mut admits = |frame: &[u8]| !far.pass(OUTSIDE, frame)[INSIDE].is_empty();
        for at in 34..sealed[0].len() {
            let mut changed = sealed[0].clone();
            changed[at] ^= 0x40;
            let mut cut = sealed[0][..at].to_vec();
            assert!(!admits(&changed) && !admits(&cut), "{suite:?}, byte {at}");
            cut[16..18].copy_from_slice(&(at as u16 - 14).to_be_bytes());
            assert!(!admits(&cut), "{suite:?}, {at} bytes");
        }
        assert!(!admits(&frame));
        let order = [0, 0, 5, 3, 3, 199, 72, 71, 72, 199];
        let expected = [
            true, false, true, true, false, true, true, false, false, false,
        ];
        assert_eq!(order.map(|index| admits(&sealed[index])), expected);
    }
}

#[test]
fn nothing_but_arp_leaves_in_the_clear() {
    let mut rig = Rig::new(gateway(Suite::Gcm, 1));
    let mut frame = udp("10.0.0.1:5", "10.0.0.2:6").vlan(7).build();
    assert!(rig.pass(INSIDE, &frame)[OUTSIDE].is_empty());
    frame[12..14].copy_from_slice(&[8, 6]);
    assert_eq!(rig.pass(INSIDE, &frame)[OUTSIDE], [frame]);
}

#[test]
fn a_restart_with_the_same_key_repeats_no_iv() {
    let frame = udp("10.0.0.1:5", "10.0.0.2:6").build();
    for suite in SUITES {
        let [first, second] = [(); 2].map(|()| seal(&mut Rig::new(gateway(suite, 1)), &frame));
        assert_ne!(first[42..50], second[42..50]);
    }
}

#[test]
fn a_key_of_the_wrong_length_is_refused() {
    let error = Association::new(256, Suite::Gcm, &[0; 16]).err().unwrap();
    assert_eq!(
        error.to_string(),
        "the key has 16 bytes, and this cipher needs 20"
    );
}

#[test]
fn a_merged_frame_of_a_tunnel_is_cut_by_its_inner_packet() {
    // Ethernet, IPv4, UDP and VXLAN, and then Ethernet and IPv4 again.
    const TCP: usize = 50 + 34;
    let [mut near, mut far] = [1, 2].map(|end| Rig::new(gateway(Suite::Gcm, end)));
    let payload = Vec::from_iter((0..2_500).map(|n| n as u8));
    let inner = Frame::tcp(end("10.1.0.1:1"), end("10.1.0.2:2")).payload(&payload);
    let vxlan = [&[8, 0, 0, 0, 0, 0, 1, 0][..], &inner.build()].concat();
    let frame = udp("10.0.0.1:40000", "10.0.0.2:4789")
        .payload(&vxlan)
        .build();
    let offload = Offload {
        checksum: Some(Checksum {
            start: TCP as u16,
            offset: 16,
        }),
        segmentation: Some(Segmentation::Tcp4),
        segment_size: 1_000,
        ecn: false,
    };
    let sealed = &near.pass_offloaded(INSIDE, &frame, offload)[OUTSIDE];
    let carried = |sealed: &Vec<u8>| far.pass(OUTSIDE, sealed)[INSIDE][0][TCP + 20..].to_vec();
    assert!(sealed.iter().map(carried).eq(payload.chunks(1_000)));
}
