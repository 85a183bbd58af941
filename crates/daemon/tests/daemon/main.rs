//! The pipeline's behaviour, from a configuration's text to the frames that leave.

mod bounds;
mod classes;
mod clients;
mod floods;
mod impostor;
mod lane;
mod link;
mod naming;
mod rates;
mod reload;
mod watchdog;
