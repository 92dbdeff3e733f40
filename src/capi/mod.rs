//! The C API. Its doc comments become `include/avdenoise.h`, so they use C terms.
//!
//! Every function shares one safety contract, stated at the top of the header: a pointer is either null, which is
//! reported, or valid for what it names.

#![allow(non_camel_case_types)]

mod boundary;
mod context;
mod options;
#[expect(dead_code, reason = "some constants are only for C")]
mod types;
