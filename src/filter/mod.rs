//! The filter stages. A new stage is a module that implements the traits of [`stage`], and a line in [`chain`].

mod bilateral;
pub mod chain;
mod collab;
mod nlmeans;
pub mod stage;
