//! Frames and rules, against plain reference models.

mod classifying;
mod corpus;
mod cutting;
mod flows;
mod parsing;
mod reference;
mod samples;
