//! The inspector, from frames to what their flows show.

mod apps;
mod corpus;
mod deep;
mod flows;
mod limits;
mod names;
mod shards;
mod traffic;
