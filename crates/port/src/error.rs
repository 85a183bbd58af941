//! Why an interface cannot be used, and what to do about it.

use std::io;

/// Why a port could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No interface has the name.
    #[error("there is no interface {name:?}; this network namespace has {}", present.join(", "))]
    NoInterface {
        /// The name that was asked for.
        name: String,
        /// The names of the interfaces that do exist.
        present: Vec<String>,
    },
    /// The interface carries something other than Ethernet frames.
    #[error("{0} is not an Ethernet interface; name a network card, a veth or a TAP")]
    NotEthernet(String),
    /// The process lacks a capability.
    #[error(
        "no permission to {action} on {name}; run as root, or grant the program what it needs: \
         sudo setcap {capabilities}+ep \"$(command -v fairwire)\""
    )]
    Privilege {
        /// The interface.
        name: String,
        /// What was refused.
        action: &'static str,
        /// The capabilities that the back end needs, as `setcap` spells them.
        capabilities: &'static str,
    },
    /// A system call failed.
    #[error("cannot {action} on {name}: {cause}")]
    System {
        /// The interface.
        name: String,
        /// What failed.
        action: &'static str,
        /// The system's reason.
        cause: io::Error,
    },
}

impl Error {
    /// Names the port and the step in an error that no capability would cure.
    pub(crate) fn of(name: &str, action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System {
            name: name.to_owned(),
            action,
            cause,
        }
    }
}

/// Names the interface and the step in the errors of one back end's set-up.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub name: &'a str,
    pub capabilities: &'static str,
}

impl Setup<'_> {
    pub fn step<T>(
        self,
        action: &'static str,
        result: Result<T, impl Into<io::Error>>,
    ) -> Result<T, Error> {
        result.map_err(Into::into).map_err(|cause| {
            let name = self.name.to_owned();
            match cause.kind() {
                io::ErrorKind::PermissionDenied => Error::Privilege {
                    name,
                    action,
                    capabilities: self.capabilities,
                },
                _ => Error::System {
                    name,
                    action,
                    cause,
                },
            }
        })
    }
}
