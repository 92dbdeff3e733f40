mod modes;
mod reference;
mod weights;
