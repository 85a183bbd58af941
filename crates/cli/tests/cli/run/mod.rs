//! `fairwire run`, end to end, between veth pairs in private namespaces.

mod lifecycle;
mod naming;
mod refusals;
mod rig;
mod traffic;
