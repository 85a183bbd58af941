//! A program at an interface's ingress or egress, ahead of any others there.

use std::io;
use std::os::fd::OwnedFd;

use aya_obj::generated::bpf_attach_type::{BPF_TCX_EGRESS, BPF_TCX_INGRESS};

use super::filter::Filter;
use super::sys;
use crate::Interface;

/// `BPF_F_BEFORE`. With no other program named, it means before all.
const FIRST: u32 = 1 << 3;

/// How a BPF program is attached to an interface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attachment {
    /// By a tcx link, which ends with the process. Before Linux 6.6, as a filter.
    #[default]
    Link,
    /// As a `tc` filter. One that a killed process leaves behind lets everything pass.
    Filter,
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Ingress,
    Egress,
}

/// Attached until it is dropped.
pub(crate) enum Hook {
    Link { _link: OwnedFd },
    Filter { _filter: Filter },
}

impl Hook {
    pub fn attach(
        program: &OwnedFd,
        interface: &Interface,
        side: Side,
        how: Attachment,
    ) -> io::Result<Self> {
        if how == Attachment::Link {
            let place = [BPF_TCX_INGRESS, BPF_TCX_EGRESS][side as usize];
            match sys::attach(program, interface.index, place, FIRST) {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                    tracing::debug!("{}: this kernel has no tcx", interface.name);
                }
                link => return link.map(|_link| Self::Link { _link }),
            }
        }
        Filter::add(program, interface, side).map(|_filter| Self::Filter { _filter })
    }
}
