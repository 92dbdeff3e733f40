mod scheduler;
mod simulation;
mod strips;
