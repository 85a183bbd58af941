//! Scripts as operators write them.

use std::process::Command;

use fairwire_config::import::TcOptions;
use fairwire_testbed::has_programs;

use super::{assert_refused, noted, script, try_script};

const ROOT: &str = "tc qdisc add dev eth0 root handle 1: htb default 1\n";

/// Each sets up its classes in another way.
const SCRIPTS: &[&str] = &[
    r#"#!/bin/sh
# It's a comment; so is the end of the next line
TC=tc; DEV="eth0" # uplink
RATE=10
$TC qdisc del dev $DEV root 2>/dev/null || true
$TC qdisc del dev ${DEV} ingress > /dev/null 2>&1
U32="$TC filter add dev $DEV protocol ip parent 1:0 prio 1 u32"
$TC qdisc add dev "$DEV" root \
    handle 1: htb default 0x10 && echo "root #1 is up" >&2
$TC class add dev $DEV parent 1: classid 1:10 htb rate ${RATE}mbit ceil $((RATE * 3 / 2 + 1))'mbit'
$U32 match ip dst 10.0.0.1/32 flowid 1:10
"#,
    r#"set -eu
DEV=${DEV:-eth0}
: "${BASE:=16}"
add_host() {
    local id=$(printf '%x' $(($1 + BASE))) rate="${2:-1}mbit"
    tc class add dev $DEV parent 1: classid 1:$id htb rate "$rate"
    tc filter add dev $DEV parent 1: prio 1 protocol ip u32 match ip dst 10.0.0.$1 flowid 1:$id
}
function setup {
    tc qdisc add dev $DEV root handle 1: htb default 11
    for i in `seq 1 3` {8..12..2}; do add_host $i; done
    for ((n = 20; n < 23; n++)); do
        [ $n -eq 21 ] && continue
        add_host $n `expr $n \* 2`
    done
    k=30
    while [ "$k" -le 40 ]
    do
        if [[ $k == 3[3-9] || $k -lt 0 ]]; then break; elif test $k != 31; then add_host $k 7; else :; fi
        let k+=1
    done
}
case "$1" in
    stop) tc qdisc del dev $DEV root ;;
    start|restart)
        setup
        ;;
    *) echo "usage: $0 start|stop"; exit 1
esac
"#,
    r#"HOSTS=("10.0.0.1:5" "10.0.0.2:7")
HOSTS+=(10.0.0.3:9)
declare -A CEIL=([10.0.0.1]=50 [10.0.0.2]=70)
CEIL[10.0.0.3]=90
run() { "$@" || exit 1; }
run tc qdisc add dev eth0 root handle 1: htb default 2
run tc class add dev eth0 parent 1: classid 1:1 htb rate "${#HOSTS[@]}00mbit"
for i in "${!HOSTS[@]}"; do
    host=${HOSTS[$i]%:*} rate=${HOSTS[i]##*:}
    ( i=99 )
    eval "tc class add dev eth0 parent 1:1 classid 1:$((i + 2)) htb rate ${rate}mbit ceil ${CEIL[$host]}mbit"
    tc filter add dev eth0 parent 1: prio 1 u32 match ip src $host flowid 1:$[i+2]
done
"#,
];

/// Bash runs each script, with a `tc` that only prints its arguments.
#[test]
fn scripts_mean_what_bash_makes_of_them() {
    if !has_programs(&["bash"]) {
        return;
    }
    for text in SCRIPTS {
        let printing = format!("tc() {{ echo tc \"$@\"; }}\n{text}");
        let mut bash = Command::new("bash");
        let output = bash
            .args(["-c", &printing, "script", "start"])
            .env_remove("DEV")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let expected = script(&String::from_utf8(output.stdout).unwrap()).text;
        assert!(expected.contains("match"), "{expected}");
        assert_eq!(script(text).text, expected);
        assert_eq!(script(&text.replace('\n', "\r\n")).text, expected);
    }
}

#[test]
fn batches_and_wrappers_are_read_like_plain_commands() {
    let class = "class add dev eth0 parent 1: classid 1:1 htb rate 5mbit";
    let expected = script(&format!("{ROOT}tc {class}")).text;
    for form in [
        class.to_owned(),
        format!("sudo -n /usr/sbin/tc -force {class}"),
        format!("ip netns exec edge tc {class}"),
        format!("TC=$(which tc)\n$SUDO $TC {class}"),
        format!("TC=$(find_tc)\n$TC {class}"),
        format!("sh -c 'tc {class}'"),
        format!(
            "R=$(echo \"(7 * 3) / 4\" | bc)\ntc {}",
            class.replace("5mbit", "${R}mbit")
        ),
        format!("tc -batch - <<END\n# it's one class\n{class}\nEND\necho done"),
        format!("cat <<-'END' | tc -b -\n\t{class}\n\tEND"),
        format!("echo \"{class}\" | tc -force -batch /dev/stdin"),
        format!("cat > notes <<END\ntc qdisc add dev eth1 root netem\nEND\ntc {class}"),
        format!("[ $(id -u) -eq 0 ] || {{ echo 'not root'; exit 1; }}\ntc {class}"),
        format!("tc c a{}", &class[9..]),
        format!("tc {class}\ntc -s class show dev eth0\nsleep 60\ntc qdisc del dev eth0 root"),
    ] {
        assert_eq!(script(&format!("{ROOT}{form}\n")).text, expected, "{form}");
    }
}

#[test]
fn what_only_running_would_tell_is_refused_with_its_line() {
    let class = "tc class add dev eth0 parent 1: classid 1:1 htb rate";
    for (rest, line, words) in [
        (format!("{class} $RATE"), 2, "--set RATE="),
        (format!("{class} $1"), 2, "after `--`"),
        (
            format!("R=$(cat rate)\nS=${{R}}kbit\n{class} \\\n$S"),
            5,
            "--set R=",
        ),
        (format!("{class} `speed`"), 2, "write it out"),
        (
            format!("R=1\nif grep -q x y; then R=2; fi\n{class} ${{R}}mbit"),
            4,
            "--set R=",
        ),
        (
            format!("\nif [ -f /etc/fast ]; then\n{class} 1mbit\nfi"),
            3,
            "depend on it",
        ),
        (
            format!("while read a b; do\n{class} 1mbit\ndone < hosts"),
            2,
            "depend on it",
        ),
        (
            format!("for a in $(cat hosts); do\n{class} 1mbit\ndone"),
            2,
            "depend on it",
        ),
        (
            format!("for a in 1; do ping x || continue\n{class} 1mbit\ndone"),
            2,
            "depend on it",
        ),
        (
            format!(". /etc/rates\n{class} ${{R:-1mbit}}"),
            3,
            "--set R=",
        ),
        (format!("ssh edge '{class} 1mbit'"), 2, "can't be followed"),
        ("tc -batch /etc/rules".into(), 2, "import that file"),
        (
            "iptables -t mangle -A POSTROUTING -j CLASSIFY --set-class 1:1".into(),
            2,
            "firewall",
        ),
        ("echo 'open".into(), 2, "never closed"),
        ("if true; then :\ndone".into(), 3, "`fi`"),
        ("while true; do :; done".into(), 2, "too long"),
        ("A=x; while true; do A=$A$A; done".into(), 2, "too long"),
        ("echo {1..9999999999999}".into(), 2, "too long"),
        ("f() { f; }; f".into(), 2, "deep"),
        ("$(".repeat(1000), 2, "deep"),
    ] {
        assert_refused(
            try_script(&format!("{ROOT}{rest}"), &TcOptions::default()),
            line,
            words,
        );
    }
}

#[test]
fn the_user_supplies_variables_and_arguments() {
    let text = "DEV=$(ip route | awk '/default/ { print $5 }')
        while getopts r:v option; do case $option in r) RATE=$OPTARG;; esac; done
        [ -z \"$RATE\" ] && exit 1
        [ -n \"$EXTRA\" ] && tc qdisc add dev $DEV root netem
        tc qdisc add dev $DEV root tbf rate $RATE burst 9k limit 1514";
    assert_refused(try_script(text, &TcOptions::default()), 3, "exits here");
    let options = TcOptions {
        variables: vec![("DEV".into(), "wan0".into())],
        arguments: ["-v", "-r", "3mbit"].map(String::from).into(),
        ..TcOptions::default()
    };
    let imported = try_script(text, &options).unwrap();
    assert!(
        imported
            .text
            .contains("egress = \"wan0\"\nrate = \"3mbit\"")
    );
    assert_eq!(noted(&imported, "`$EXTRA` is not set"), Some(4));
}

#[test]
fn nothing_is_run() {
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("made-by-a-script");
    let name = file.display();
    script(&format!(
        "touch {name}; A=$(touch {name}); echo > {name}\ntc qdisc add dev eth0 root tbf rate 1mbit"
    ));
    assert!(!file.exists());
}
