//! Runs the stages for each frame.
//!
//! [`graph`] declares what each stage reads. From that, [`limits`] derives the slot count and the delay, and
//! [`scheduler`] decides which task is ready; none of them has device code. [`executor`] enqueues the tasks.

mod executor;
mod graph;
mod host_copy;
mod input_queue;
mod limits;
mod noise_estimate;
mod output;
mod passes;
mod scheduler;
mod strip;
#[cfg(test)]
mod tests;
mod timeline;
mod transfer;

pub use executor::Pipeline;
pub use input_queue::PushedFrame;
pub use output::PendingOutput;
pub use transfer::{OutputBuffer, Transfer};
