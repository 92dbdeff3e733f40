mod estimator;
mod features;
mod model;
