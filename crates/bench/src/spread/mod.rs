//! Spreading flows over workers: the cost of dispatch, and the harness of the DPI paper.

pub mod dispatch;
pub mod harness;

mod attributes;
mod cache;
mod capture;
mod costs;
mod generate;
mod live;
mod model;
mod trial;
