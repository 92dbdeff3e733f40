//! Enumerates, ranks, opens and self-tests devices. The only importer of `backend`.

mod selection;
mod self_test;

#[cfg(test)]
pub(crate) use selection::open_device;
pub(crate) use selection::{Candidate, find_candidates, open_first_working};
pub use selection::{Device, devices};
