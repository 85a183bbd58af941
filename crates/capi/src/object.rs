//! State that C owns, and that neither a callback nor a panic can corrupt.

use std::cell::{Cell, RefCell};

use crate::status::{FAIRWIRE_ERROR_BUSY, FAIRWIRE_ERROR_INTERNAL, Failure};

pub(crate) struct Object<T> {
    state: RefCell<T>,
    /// Set during a call, so it stays set if the call panics.
    unfinished: Cell<bool>,
}

impl<T> Object<T> {
    pub fn new(state: T) -> Self {
        Self {
            state: RefCell::new(state),
            unfinished: Cell::new(false),
        }
    }

    /// Lends the state to `work`, unless a call is under way or one has panicked.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R, Failure>) -> Result<R, Failure> {
        self.check_idle()?;
        if self.unfinished.replace(true) {
            let message = "an earlier call met a bug in fairwire: free this object";
            return Err(Failure::new(FAIRWIRE_ERROR_INTERNAL, message));
        }
        let outcome = work(&mut self.state.borrow_mut());
        self.unfinished.set(false);
        outcome
    }

    #[inline]
    pub fn check_idle(&self) -> Result<(), Failure> {
        let message = "a callback may not call the object that called it";
        (self.state.try_borrow_mut().map(drop))
            .map_err(|_| Failure::new(FAIRWIRE_ERROR_BUSY, message))
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::status::{call, fairwire_last_error};

    fn message() -> String {
        // SAFETY: the message lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(fairwire_last_error()) };
        message.to_str().unwrap().to_owned()
    }

    #[test]
    fn a_panic_becomes_a_code_and_ends_the_objects_use() {
        let object = Object::new(vec![7]);
        let element = |index: usize| call(|| object.with(|list| Ok(list[index])));
        assert_eq!(element(0), 7);
        assert_eq!(element(1), FAIRWIRE_ERROR_INTERNAL);
        assert!(message().contains("out of bounds"), "{}", message());
        assert_eq!(element(0), FAIRWIRE_ERROR_INTERNAL);
        assert!(message().contains("free this object"), "{}", message());
        assert!(object.check_idle().is_ok());
    }
}
