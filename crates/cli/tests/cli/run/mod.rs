//! `fairwire run`, end to end, between veth pairs in private namespaces.

mod bridge;
mod clients;
mod egress;
mod fail_open;
mod getting_started;
mod lifecycle;
mod naming;
mod ports;
mod privileges;
mod refusals;
mod reload;
mod rig;
mod status;
mod tap;
mod traffic;
mod watching;
