//! C's pointers as references. Each function needs a pointer that is NULL, or valid for `'a`.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::str::FromStr;
use std::{ptr, slice};

use crate::status::Failure;

/// Counts are returned as an `int`.
const LONGEST_ARRAY: usize = c_int::MAX as usize;

fn null(name: &str) -> Failure {
    Failure::invalid(format_args!("`{name}` is NULL"))
}

#[inline]
pub(crate) unsafe fn one<'a, T>(pointer: *const T, name: &str) -> Result<&'a T, Failure> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// A place for a result.
#[inline]
pub(crate) unsafe fn place<'a, T>(
    pointer: *mut T,
    name: &str,
) -> Result<&'a mut MaybeUninit<T>, Failure> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

/// A place for a new object, which holds NULL until there is one.
pub(crate) unsafe fn cradle<'a, T>(
    pointer: *mut *mut T,
    name: &str,
) -> Result<&'a mut *mut T, Failure> {
    // SAFETY: the caller's promise.
    Ok(unsafe { place(pointer, name) }?.write(ptr::null_mut()))
}

/// An empty array may be NULL in C, but not in Rust.
#[inline]
fn start<T>(pointer: *const T, count: usize, name: &str) -> Result<*const T, Failure> {
    match count {
        0 => Ok(ptr::dangling()),
        _ if pointer.is_null() => Err(null(name)),
        1..=LONGEST_ARRAY => Ok(pointer),
        _ => Err(Failure::invalid(format_args!(
            "`{name}` may have {LONGEST_ARRAY} elements, not {count}"
        ))),
    }
}

#[inline]
pub(crate) unsafe fn array<'a, T>(
    pointer: *const T,
    count: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    let start = start(pointer, count, name)?;
    // SAFETY: the caller's promise, and `start` is not NULL.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// Places for results.
#[inline]
pub(crate) unsafe fn places<'a, T>(
    pointer: *mut T,
    count: usize,
    name: &str,
) -> Result<&'a mut [MaybeUninit<T>], Failure> {
    let start = start(pointer, count, name)?.cast_mut();
    // SAFETY: the caller's promise, and `start` is not NULL.
    Ok(unsafe { slice::from_raw_parts_mut(start.cast(), count) })
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// The choice that a string names, or `None` for NULL.
pub(crate) unsafe fn choice<T: FromStr>(pointer: *const c_char) -> Result<Option<T>, T::Err> {
    // SAFETY: the caller's promise.
    let name = unsafe { text(pointer) };
    name.map(|name| name.to_string_lossy().parse()).transpose()
}

/// `None` for the zero that stands for a default.
pub(crate) fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
