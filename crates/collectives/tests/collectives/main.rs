//! Rank programs, run over a model network that is simple enough for closed forms.

mod algorithms;
mod contributions;
mod network;
mod overhead;
mod schedules;
mod slots;
mod steering;
mod training;
