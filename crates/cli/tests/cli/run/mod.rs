//! `fairwire run`, end to end, between veth pairs in private namespaces.

mod bridge;
mod egress;
mod fail_open;
mod lifecycle;
mod naming;
mod ports;
mod refusals;
mod rig;
mod tap;
mod traffic;
