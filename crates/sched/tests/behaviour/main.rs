//! The scheduler in virtual time, against plain reference models.

mod algorithms;
mod bypass;
mod changes;
mod equations;
mod flow_queues;
mod fluid;
mod handover;
mod lending;
mod link;
mod overflow;
mod rates;
mod trees;
mod water_filling;
